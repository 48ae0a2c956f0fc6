"""Scatters with repeated indices have the derivatives of the updates written out one by one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

from helpers import assert_close, data, mesh, without_making_nan

IDS = np.array([2, 0, 0, 9, 2, 0, 3, 0])  # 9 is out of bounds.
FACTORS = np.float32([2, 0, 3, 0, 0, 0, -1, 5])


def one_by_one(x, updates, ids=IDS, combine=jnp.multiply):
  rows = list(x)
  for i, update in zip(ids, updates):
    if i < len(rows):
      rows[i] = combine(rows[i], update)
  return jnp.stack(rows)


def gradient(f, *args):
  def score(*args):
    y = f(*args)
    return (y * data(*y.shape)).real.sum()

  return jax.jit(jax.grad(score, range(len(args))))(*args)


def test_segment_prod_with_zeros():
  got, want = (jax.jit(lambda u, f=f: (jax.jacfwd(f)(u), jax.hessian(f)(u)))(FACTORS) for f in (
      lambda u: jax.ops.segment_prod(u, IDS, 4), lambda u: one_by_one(jnp.ones(4), u)))
  assert_close(got, want)


def test_product_that_underflows_and_values_that_play_no_part():
  f = lambda x, u: x.at[np.array([0, 0, 7, 7, 7])].multiply(u)[0]
  x, u = np.float32([1, np.inf]), np.float32([1e-30, 1e-20, 0, np.inf, 1])
  assert_close(without_making_nan(jax.jit(jax.grad(f, 1)), x, u),
               np.float32([1e-20, 1e-30, 0, 0, 0]), atol=0)


@pytest.mark.parametrize("mode", ["drop", pytest.param("clip", marks=pytest.mark.sweep)])
def test_rows(mode):
  x, u = data(4, 3) + 1j, data(8, 3) * FACTORS[:, None] * (1 - 2j)
  ids = IDS if mode == "drop" else IDS.clip(0, 3)
  assert_close(gradient(lambda x, u: x.at[IDS].multiply(u, mode=mode), x, u),
               gradient(lambda x, u: one_by_one(x, u, ids), x, u))


def test_windows_that_overlap_in_part():
  starts, dims = np.array([[0], [1], [1]]), lax.ScatterDimensionNumbers((0, 2), (), (1,))

  def written_out(x, u):
    for k, (start,) in enumerate(starts):
      x *= jnp.pad(u[:, k], [(0, 1), (start, 2 - start)], constant_values=1)
    return x

  args = data(3, 4), data(2, 3, 2) * (data(2, 3, 2) > 1.3)
  assert_close(gradient(lambda x, u: lax.scatter_mul(x, starts, u, dims), *args),
               gradient(written_out, *args))


@pytest.mark.sweep
def test_vmap_over_indices():
  ids, x, u = np.stack([IDS, IDS[::-1]]), data(2, 4), data(2, 8) * FACTORS
  batched = jax.vmap(lambda x, u, i: x.at[i].multiply(u))
  assert_close(gradient(lambda x, u: batched(x, u, ids), x, u),
               gradient(lambda x, u: jnp.stack(list(map(one_by_one, x, u, ids))), x, u))


@pytest.mark.parametrize("size", [0, 1])
def test_few_updates(size):
  f = lambda u: jax.ops.segment_prod(u, IDS[:size], 4).sum()
  assert_close(jax.grad(f)(FACTORS[:size]), np.ones(size))


@pytest.mark.sweep
def test_meshes():
  x, u = data(4, 2), data(8, 2)
  f = lambda x, u: x.at[IDS].multiply(u).at[IDS].apply(jnp.sin)
  want = gradient(f, x, u)
  spec = P(None, "i")
  mapped = jax.shard_map(f, mesh=mesh(i=2), in_specs=spec, out_specs=spec)
  assert_close(gradient(mapped, x, u), want)
  with jax.set_mesh(mesh(i=2, explicit=True)):
    dims = lax.ScatterDimensionNumbers((1,), (0,), (0,))
    g = lambda x, u: lax.scatter_apply(x.at[IDS].multiply(u), IDS[:, None], jnp.sin, dims,
                                       update_shape=u.shape, out_sharding=spec)
    assert_close(gradient(g, *jax.device_put((x, u), spec)), want)
    by_rows = lambda x, u: x.at[IDS].multiply(u, out_sharding=P())
    got = gradient(by_rows, jax.device_put(x, P()), jax.device_put(u, P("i")))
  assert_close(got, gradient(one_by_one, x, u))


@pytest.mark.parametrize("thoroughly", [False, pytest.param(True, marks=pytest.mark.sweep)])
def test_apply(thoroughly):
  """The logarithm is taken twice of the third element, once of the last, and never of the first."""
  x, ids = np.float32([-1, 0, 5, .5]), np.array([2, 3, 9, 2])
  f = lambda x: x.at[ids].apply(jnp.log)
  want = lambda x: one_by_one(x, ids, ids, lambda x, _: jnp.log(x))
  assert_close(gradient(f, x), gradient(want, x))
  if thoroughly:
    without_making_nan(lambda x: gradient(f, x), x)
    assert_close(jax.jit(jax.jacrev(jax.jacrev(f)))(x), jax.jit(jax.hessian(want))(x))


@pytest.mark.sweep
def test_apply_of_a_function_that_is_not_holomorphic():
  z, step = data(4) + .5j, lambda z: jnp.conj(z) * jnp.abs(z) / 2
  assert_close(gradient(lambda z: z.at[IDS].apply(step), z),
               gradient(lambda z: one_by_one(z, IDS, combine=lambda z, _: step(z)), z))
