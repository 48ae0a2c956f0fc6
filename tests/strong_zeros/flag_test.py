"""The option takes a bool, and nothing that only has a truth value."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest


@pytest.mark.parametrize("value", ["false", "", None, 2, 1., [False], np.ones(2, bool), jnp.sin])
def test_value_that_is_no_bool_is_refused(value):
  with pytest.raises(TypeError, match="must be True or False"):
    jax.strong_zeros(value)
  with pytest.raises(TypeError, match="must be True or False"):
    jax.config.update("jax_strong_zeros", value)
  assert not jax.config.jax_strong_zeros


@pytest.mark.parametrize("kind", [bool, int, np.bool_, jnp.bool_])
@pytest.mark.parametrize("value", [False, True])
def test_spellings_of_a_bool(kind, value):
  with jax.strong_zeros(kind(value)):
    assert jax.config.jax_strong_zeros is value


def test_environment_variable_that_is_no_bool_is_refused():
  run = subprocess.run([sys.executable, "-P", "-c", "import jax"], capture_output=True, text=True,
                       env=os.environ | {"JAX_STRONG_ZEROS": "maybe"})
  assert run.returncode and "'maybe'" in run.stderr and "JAX_STRONG_ZEROS" in run.stderr
