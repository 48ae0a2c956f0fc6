"""matrix_rank and interp, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from helpers import assert_close

MATRICES = np.float32([1e-6, 1, 1e6])[:, None, None] * np.diag(np.float32([100, -5, .5]))


def test_rank_with_a_relative_tolerance():
  for options in [dict(rtol=.01), dict(rtol=np.array([.1, .01, .001])), dict(tol=.01), {},
                  dict(rtol=.01, hermitian=True)]:
    np.testing.assert_array_equal(jnp.linalg.matrix_rank(MATRICES, **options),
                                  np.linalg.matrix_rank(MATRICES, **options))


def test_rank_of_unusual_operands():
  assert jnp.linalg.matrix_rank(np.diag([100, 2, 0]), rtol=.1) == 1
  assert jnp.linalg.matrix_rank(np.diag([100, 2, 0]), .1) == np.linalg.matrix_rank(
      np.diag([100, 2, 0]), .1) == 2
  assert jnp.linalg.matrix_rank(jnp.zeros((0, 3)), rtol=.1) == 0
  assert jnp.linalg.matrix_rank(jnp.ones(3), rtol=.1) == 1
  with pytest.raises(ValueError, match="only one of"):
    jnp.linalg.matrix_rank(MATRICES, .1, tol=.1)


def test_interp_under_debug_nans():
  x, knots = np.float32([.5, 1, 2, 3]), np.float32([0, 1, 2, 2])
  interp = jax.vmap(jnp.interp, (0, None, None))
  with jax.debug_nans(True), jax.disable_jit():
    for values in np.float32([[0, 2, 4, 4], [np.inf, 2, 4, 4]]):
      assert_close(interp(x, knots, values), np.interp(x, knots, values))
    assert jax.grad(jnp.interp)(.5, knots, 2 * knots) == 2
    with pytest.raises(FloatingPointError):
      interp(x, knots, np.float32([np.inf, -np.inf, 4, 4]))
