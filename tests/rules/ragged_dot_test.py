"""ragged_dot has the derivatives and the batches of the same products written with a mask."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

from helpers import assert_close, data, mesh

SIZES = np.int32([1, 0, 3])  # The fifth row is in no group.


def members(sizes):
  ends, rows = jnp.cumsum(sizes, -1)[..., None], jnp.arange(5)
  return ((ends - sizes[..., None] <= rows) & (rows < ends)).astype(np.float32)


def masked(x, w, sizes):
  return jnp.einsum("gm,mk,gkn->mn", members(sizes), x, w)


def gradient(f):
  return jax.grad(lambda x, y: jnp.sin(f(x, y)).sum(), (0, 1))


def test_second_derivative():
  def curvature(dot):
    size = lambda x, w: sum((g ** 2).sum() for g in gradient(lambda x, w: dot(x, w, SIZES))(x, w))
    return jax.jit(jax.grad(size, (0, 1)))(data(5, 2), data(3, 2, 4))

  assert_close(curvature(lax.ragged_dot), curvature(masked), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("axes", [(1, None, None), (None, None, 0), *(
    pytest.param(axes, marks=pytest.mark.sweep)
    for axes in itertools.product([0, 2], [None, 1], [None, 1]))])
def test_vmap_with_shared_weights(axes):
  pairs = [(data(5, 2), data(5, 2, seed=1)), (data(3, 2, 4), -data(3, 2, 4)), (SIZES, SIZES[::-1])]
  x, w, sizes = (pair[0] if axis is None else np.stack(pair, axis)
                 for pair, axis in zip(pairs, axes))

  def both(dot):
    f = lambda x, w: jax.vmap(dot, axes)(x, w, sizes)
    return jax.jit(lambda x, w: (f(x, w), gradient(f)(x, w)))(x, w)

  assert_close(both(lax.ragged_dot), both(masked), atol=1e-4)


def test_summed_axis_among_others():
  """Each batch b, and each value of the other summed axis c, has groups of its own."""
  dims = lax.RaggedDotDimensionNumbers((([3, 0], [1, 2]), ([2], [3])), [0], [])
  sizes = np.random.default_rng(0).integers(0, 2, (2, 3, 4), np.int32)
  x, y = data(5, 6, 2, 3) / 9, data(7, 3, 5, 2)
  got, want = (jax.jit(gradient(f))(x, y) for f in (
      lambda x, y: lax.ragged_dot_general(x, y, sizes, dims),
      lambda x, y: jnp.einsum("bcgm,mkbc,ncmb->gbkn", members(sizes), x, y)))
  assert_close(got, want, atol=1e-4)
  shared = jax.vmap(lambda x: lax.ragged_dot_general(x, y, SIZES, dims))(x[None])[0]
  assert_close(shared, jnp.einsum("gm,mkbc,ncmb->gbkn", members(SIZES), x, y))


def test_ragged_batch_axis():
  dims = lax.RaggedDotDimensionNumbers((([0], [2]), ([1], [0])), [1], [])
  x, y = data(2, 4, 3), data(4, 5, 2)
  assert_close(gradient(lambda x, y: lax.ragged_dot_general(x, y, SIZES, dims))(x, y),
               gradient(lambda x, y: jnp.einsum("kbm,bnk->bmn", x, y))(x, y), atol=1e-4)


def test_explicit_mesh_and_wider_result():
  dims = lax.RaggedDotDimensionNumbers((([1], [0]), ([], [])), [1], [])
  x, y = data(2, 5).astype(jnp.bfloat16), data(5, 4).astype(jnp.bfloat16)
  f = lambda out: jax.jit(gradient(lambda x, y: lax.ragged_dot_general(
      x, y, SIZES, dims, preferred_element_type=np.float32, out_sharding=out)))
  want = f(None)(x, y)
  with jax.set_mesh(mesh(i=2, explicit=True)):
    got = f(P(None, "i"))(x, y)
  assert got[0].dtype == x.dtype
  assert_close(*jax.tree.map(np.float32, (got, want)), rtol=2e-2)
