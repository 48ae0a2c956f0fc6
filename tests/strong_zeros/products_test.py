"""Matmuls and solves against NumPy, term by term."""

import hypothesis
import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax
from jax._src.fork.strong_zeros import arithmetic

from helpers import assert_close, data
from strong_zeros.modes import strong

numbers = st.sampled_from([0, 0, 0, 1, -2, np.inf, -np.inf, np.nan])


@jax.jit
def push_forward(a, t):
  return jax.jvp(lambda x: a @ x, (jnp.ones_like(t),), (t,))[1]


@hypothesis.settings(max_examples=200)
@hypothesis.given(hnp.arrays(np.float32, (2, 3), elements=numbers),
                  hnp.arrays(np.float32, (3, 4), elements=numbers))
def test_matmul_drops_just_the_terms_with_a_zero(a, t):
  with np.errstate(invalid="ignore"):
    want = np.where((a[:, :, None] == 0) | (t == 0), 0, a[:, :, None] * t).sum(1)
  np.testing.assert_array_equal(strong(push_forward, a, t), want)


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("transposed", [True, False])
def test_padded_triangular_system(left, lower, transposed):
  """The unknown that is solved for last is padding, and no result depends on it."""
  a, b = data(3, 3), data(3, 3, seed=1)
  padding, real = (2, np.s_[:2]) if (lower != transposed) == left else (0, np.s_[1:])
  a[padding] = a[:, padding] = np.nan
  kept = (real, np.s_[:]) if left else (np.s_[:], real)

  def loss(b):
    x = lax.linalg.triangular_solve(a, b, left_side=left, lower=lower, transpose_a=transposed)
    return x[kept].sum()

  want = np.zeros((3, 3))
  columns = scipy.linalg.solve_triangular(a[real, real], np.ones((2, 3)), lower=lower,
                                          trans=int(transposed != left))
  want[kept] = columns if left else columns.T
  assert_close(strong(jax.grad(loss), b), want)


def test_singular_tridiagonal_system_in_a_batch():
  diagonals = jnp.array([[2.0, 2, 2], [0, 0, 0]])
  solve = lambda d, b: lax.linalg.tridiagonal_solve(0 * d, d, 0 * d, b)
  got = strong(jax.grad(lambda b: solve(diagonals, b)[0].sum()), jnp.ones((2, 3, 1)))
  assert_close(got[..., 0], np.float32([[0.5] * 3, [0] * 3]))


def test_ragged_dot():
  x = jnp.array([[1.0, 2], [np.nan, 0], [3, 4]])
  loss = lambda w: lax.ragged_dot(x, w, jnp.array([2, 1]))[::2].sum()
  assert_close(strong(jax.grad(loss), jnp.ones((2, 2, 1)))[..., 0], np.float32([[1, 2], [3, 4]]))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_dtypes_with_strict_settings(dtype):
  with (jax.enable_x64(dtype == "float64"), jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"), jax.enable_checks(True)):
    x = jnp.array([[1, 2], [np.nan, 0]], dtype)
    got = strong(jax.grad(lambda w: (2 * jnp.log(x @ w))[0]), jnp.array([2, 1], dtype))
    assert got.dtype == dtype
    np.testing.assert_array_equal(got, [0.5, 1])


def test_empty_arrays():
  def loss(a):
    return (jnp.sqrt(a) @ jax.scipy.linalg.solve_triangular(a, a)).sum()
  assert strong(jax.grad(loss), jnp.ones((0, 0))).shape == (0, 0)


def test_convolution_by_fft():
  """As a GPU may choose, and then counts are not whole."""
  class ByFFT:
    def bind(self, x, y, **_):
      size = len(x) + len(y) - 1
      return jnp.fft.irfft(jnp.fft.rfft(x, size) * jnp.fft.rfft(y, size), size)

  x, y = data(21), np.float32([1, 0, 0, 2, 3])
  x[[3, 12]] = np.inf, np.nan
  want = sum(np.pad(x * weight, (i, 4 - i)) for i, weight in enumerate(y) if weight)
  assert_close(arithmetic.contraction(ByFFT(), jnp.asarray(x), jnp.asarray(y)), want, atol=1e-4)
