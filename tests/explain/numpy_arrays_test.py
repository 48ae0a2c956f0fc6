"""A NumPy array that is changed is read anew, as it is without explain_nan."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.debug import explain_nan

from helpers import assert_close


@pytest.fixture(autouse=True)
def no_collection():
  gc.disable()
  yield
  gc.enable()


def in_loop(x):
  return lax.scan(lambda total, _: (total + jnp.sqrt(x * (1 + total)), None), jnp.zeros((2, 2)),
                  length=2)[0]


@pytest.mark.parametrize("explain", [
    lambda x: explain_nan(jax.jit(jnp.sqrt), x),
    lambda x: explain_nan(lambda *, given: jnp.sqrt(given), given=x),
    lambda x: explain_nan(jax.grad(lambda tree: jnp.sqrt(tree["a"][0]).sum()), {"a": [x]}),
    lambda x: explain_nan(lambda: jnp.sqrt(x)),
    lambda x: explain_nan(jax.jit(lambda w: jnp.sqrt(w * x)), 1.),
    lambda x: explain_nan(lambda: in_loop(x)),
    lambda x: explain_nan(lambda: lax.linalg.cholesky(x, symmetrize_input=False)),
    lambda x: explain_nan(jnp.sin, x),
], ids=["argument", "keyword", "pytree", "closure", "constant", "loop", "matrix", "no_nan"])
def test_repair_is_seen_while_the_report_lives(explain):
  x = np.array([[4., 1], [1, -1]])
  report = explain(x)
  x[1, 1] = 9
  assert_close(jnp.asarray(x), x)
  assert explain(x) is None, report


def test_repair_is_seen_after_the_function_raised():
  x = np.array([4., -1])
  with pytest.raises(ZeroDivisionError):
    explain_nan(lambda: jnp.sqrt(x) + 1 // 0)
  x[1] = 9
  assert_close(jnp.asarray(x), x)


def test_buffer_that_the_function_refills():
  def f(buffer):
    jnp.sqrt(buffer).block_until_ready()
    buffer[1] = 9
    return jnp.sqrt(buffer)

  assert explain_nan(f, np.array([4., -1])) is None


def test_report_keeps_the_matrix_that_failed():
  x = np.float32([[4, 1], [1, -1]])
  report = explain_nan(lambda: lax.linalg.cholesky(x, symmetrize_input=False))
  x[1, 1] = 9
  assert report.origin.operands[0][1, 1] == -1
