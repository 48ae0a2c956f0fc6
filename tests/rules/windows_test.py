"""Reverse mode through reduce_window agrees with forward mode, which XLA computes by itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

from helpers import assert_close, data, mesh, without_making_nan

sweep = lambda *values: pytest.param(*values, marks=pytest.mark.sweep)


def assert_modes_agree(f, x):
  assert_close(jax.jit(jax.jacrev(f))(x), jax.jit(jax.jacfwd(f))(x), rtol=1e-4)


def products(x):
  return lax.reduce_window(x, 1., lax.mul, (1,) * (x.ndim - 1) + (3,), (1,) * x.ndim, "VALID")


def written_out(x):
  return x[..., :-2] * x[..., 1:-1] * x[..., 2:]


def test_jitted_pool_with_array_initial_value():
  pool = jax.jit(lambda x: lax.reduce_window(x, jnp.array(-np.inf, x.dtype), lax.max, (2,), (1,),
                                             "VALID").sum())
  assert_close(jax.grad(pool)(jnp.array([1., 5, 2, 3, 3])), np.array([0, 2, 0, 1.5, .5]))


def test_pool_with_indices_and_a_payload():
  """Keys tie, the first place wins, and the gradient goes to the payload that was returned."""
  keys, places = np.float32([[0, 1, 1, 1], [1, 0, 1, 1]]), np.arange(8).reshape(2, 4)
  wins = lambda a, b: (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
  pick = lambda a, b: jax.tree.map(lambda x, y: lax.select(wins(a, b), x, y), a, b)

  def pool(payload):
    _, where, picked = lax.reduce_window((keys, places, payload), (-np.inf, -1, 0.), pick, (2, 2),
                                         (2, 2), "VALID")
    return picked.sum(), where

  slopes, where = jax.grad(pool, has_aux=True)(data(2, 4))
  assert_close(slopes, np.isin(places, where))


@pytest.mark.parametrize("shape, geometry", [
    ((2, 5, 4), ((1, 3, 2), (1, 2, 1), "SAME")),
    ((6,), ((3,), (2,), [(-1, 3)], (2,), (3,))),
    ((30,), ((23,), (1,), "SAME")),  # Several blocks, of which the last is not full.
    sweep((4, 5), ((4, 5), (1, 1), "VALID")),
    sweep((3, 4), ((1, 1), (1, 1), "VALID")),
    sweep((), ((), (), "VALID")),
    sweep((2,), ((3,), (1,), "VALID")),
    sweep((0,), ((1,), (1,), [(1, 1)])),
])
@pytest.mark.parametrize("init, reducer", [(1., lax.mul), sweep(-np.inf, jnp.logaddexp)])
def test_geometry(shape, geometry, init, reducer):
  assert_modes_agree(lambda x: lax.reduce_window(x, init, reducer, *geometry), data(*shape) - .5)


@pytest.mark.parametrize("init, reducer", [(-np.inf, lax.max), sweep(np.inf, lax.min)])
def test_dilated_pool(init, reducer):
  pool = lambda x: lax.reduce_window(x, init, reducer, (2, 2), (1, 2), "SAME", (1, 2), (2, 3))
  assert_modes_agree(pool, data(5, 4).round(1))


@pytest.mark.parametrize("place", [
    lambda f: f, jax.checkpoint, sweep(jax.vmap), sweep(lambda f: lambda x: lax.map(f, x)),
    sweep(lambda f: lambda x: lax.cond(x[0, 0] > -9, f, lambda x: x[:, 2:], x)),
    sweep(lambda f: jax.checkpoint(jax.jit(f), policy=jax.checkpoint_policies.everything_saveable)),
])
def test_second_derivative_at_zeros(place):
  x = np.float32([[2, 0, 0, 3], [1, -2, 0, 4]])
  curvature = lambda f: jax.jit(jax.jacrev(jax.grad(lambda x: jnp.sin(f(x)).sum())))(x)
  assert_close(curvature(place(products)), curvature(written_out))


def test_a_nan_stays_in_its_windows():
  f = lambda x: lax.reduce_window(x, 1., lax.mul, (2,), (1,), [(2, 0)], None, (2,))[1]
  assert jax.grad(f)(np.float32([np.nan, 3, 2]))[1] == 1


@pytest.mark.sweep
def test_makes_no_nan():
  f = lambda x: lax.reduce_window(x, -np.inf, jnp.logaddexp, (3,), (1,), "SAME").sum()
  assert_close(without_making_nan(jax.jit(jax.grad(f)), data(4)).sum(), 4.)


def test_meshes():
  x, gradient = data(2, 5), lambda f: jax.jit(jax.grad(lambda x: f(x).sum()))
  want = gradient(written_out)(x)
  mapped = jax.shard_map(products, mesh=mesh(i=2), in_specs=P("i"), out_specs=P("i"))
  assert_close(gradient(mapped)(x), want)
  with jax.set_mesh(mesh(i=2, explicit=True)):
    assert_close(gradient(products)(jax.device_put(x, P("i"))), want)
    pairs = lambda x: lax.reduce_window(x, 1., lax.mul, (2,), (2,), "VALID")
    assert_close(gradient(pairs)(jax.device_put(x[0, :4], P("i"))), x[0, [1, 0, 3, 2]])


def test_only_a_linear_reducer_is_transposed():
  transpose = lambda reducer: jax.linear_transpose(
      lambda x: lax.reduce_window(x, 0., reducer, (2,), (1,), "VALID"), data(3))(jnp.array([1., 2]))
  assert_close(transpose(lambda a, b: a + b)[0], np.array([1, 3, 2]))
  with pytest.raises(NotImplementedError, match="max"):
    transpose(lax.max)


def test_long_windows_are_not_all_held_at_once():
  size, window = 20_000, 2_500
  f = lambda x: lax.reduce_window(x, 1., lax.mul, (window,), (1,), "SAME").sum()
  memory = jax.jit(jax.grad(f)).lower(data(size)).compile().memory_analysis()
  assert memory.temp_size_in_bytes < 4 * size * window / 4
