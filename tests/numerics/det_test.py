import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from helpers import assert_close, mesh
from numerics.leaks import without_leaks


def of_every_rank(n, dtype=np.float32):
  """Integer matrices, some with a first column of zeros, which LU cannot pivot around."""
  rng = np.random.default_rng(n)
  unit = 1j if dtype == np.complex64 else 0
  draw = lambda *shape: rng.integers(-2, 3, shape) + unit * rng.integers(-1, 2, shape)
  stack = np.array([draw(n, rank) @ draw(rank, n) for rank in range(n + 1) for _ in range(2)])
  stack[::2, :, 0] = 0
  return stack.astype(dtype)


def cofactors(a):
  a, n = a.astype(np.result_type(a, np.float64)), a.shape[-1]
  minor = lambda i, j: np.linalg.det(np.delete(np.delete(a, i, -2), j, -1))
  entries = [(-1) ** (i + j) * minor(i, j) for i, j in itertools.product(range(n), repeat=2)]
  return np.stack(entries, -1).reshape(a.shape)


def assert_close_in_norm(got, want, scale):
  assert (abs(got - want).reshape(len(scale), -1).max(1) <= 2e-6 * scale).all()


def size(a, power):
  """The product of the largest singular values, which bounds the effect of rounding."""
  return np.maximum(np.linalg.svd(a)[1], 1)[:, :power].prod(1)


@pytest.mark.parametrize("n, dtype", [(1, np.float32), (2, np.float32), (3, np.float32),
                                      (4, np.float32), (7, np.float32), (5, np.complex64)])
def test_gradient_is_the_cofactor_matrix(n, dtype):
  a = of_every_rank(n, dtype)
  gradient = jax.vmap(jax.grad(jnp.linalg.det, holomorphic=dtype == np.complex64))
  assert_close_in_norm(jax.jit(gradient)(a), cofactors(a), size(a, n - 1))


def test_gradient_makes_no_nan():
  a = of_every_rank(4)
  gradient = jax.grad(lambda a: jnp.linalg.det(a).sum())
  assert_close_in_norm(without_leaks(gradient, a), cofactors(a), size(a, 3))


@pytest.mark.parametrize("n", [3, 6])
def test_derivatives_to_third_order(n):
  a = of_every_rank(n)
  f = lambda t: jnp.linalg.det(a + t * jnp.eye(n)[None])
  characteristic = np.array([np.poly(-matrix.astype(float)).real for matrix in a])
  for order, factorial in ((1, 1), (2, 2), (3, 6)):
    f = jax.jacfwd(f)
    assert_close_in_norm(jax.jit(f)(0.) / factorial, characteristic[:, n - order],
                         20 * size(a, n - order))


def test_gradient_at_a_low_rank_is_zero():
  rng = np.random.default_rng(0)
  a = np.float32(rng.integers(-9, 9, (500, 6, 2)) @ rng.integers(-9, 9, (500, 2, 6)))
  assert_close_in_norm(jax.jit(jax.vmap(jax.grad(jnp.linalg.det)))(a), 0 * a, size(a, 5))


def test_badly_scaled_matrix():
  a = np.random.default_rng(0).normal(size=(5, 5)) * 10. ** np.array([-9, 9, 0, 6, -6])[:, None]
  assert_close(jax.grad(jnp.linalg.det)(np.float32(a)), cofactors(a), rtol=1e-3, atol=0)


def test_half_precision():
  a = np.float16([[2, 1, 0], [1, 3, 1], [0, 1, 0]])
  assert_close(jax.grad(jnp.linalg.det)(a), cofactors(a), atol=1e-2)


@pytest.mark.parametrize("n", [3, 4])
def test_second_derivative_on_an_explicit_mesh(n):
  a = of_every_rank(n)[-8:]
  gradient = jax.grad(lambda a: jnp.linalg.det(a).sum())
  with jax.set_mesh(mesh(i=4, explicit=True)):
    got = jax.jit(lambda a: jax.jvp(gradient, (a,), (a,))[1])(jax.device_put(a, jax.P("i")))
  assert_close_in_norm(np.asarray(got) / (n - 1), cofactors(a), 20 * size(a, n - 1))


def test_sharded_batch():
  a, devices = of_every_rank(5), mesh(i=4)
  gradient = jax.grad(lambda a: jnp.linalg.det(a).sum())
  sharded = jax.shard_map(gradient, mesh=devices, in_specs=jax.P("i"), out_specs=jax.P("i"))
  assert_close_in_norm(jax.jit(sharded)(a), cofactors(a), size(a, 4))
