"""pmax and pmin have the derivatives of jnp.max and jnp.min of the whole array."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

from helpers import assert_close, data, mesh, without_making_nan

TIED = np.float32([[1, 5], [7, -2], [7, -2], [3, -2]])
PAIRS = pytest.mark.parametrize("collective, whole", [(lax.pmax, jnp.max), (lax.pmin, jnp.min)])


def derivatives(f, x):
  score = lambda x: (f(x) ** 3).sum()
  return jax.jit(lambda x: (jax.jvp(f, (x,), (jnp.asarray(data(*x.shape)),))[1], jax.grad(score)(x),
                            jax.hessian(score)(x)))(x)


@PAIRS
@pytest.mark.parametrize("check_vma", [True, False])
def test_gradient_is_that_of_the_whole_array(collective, whole, check_vma):
  f = jax.shard_map(lambda x: collective(x[0], "i"), mesh=mesh(i=4), in_specs=P("i"),
                    out_specs=P(), check_vma=check_vma)
  assert_close(derivatives(f, TIED), derivatives(lambda x: whole(x, 0), TIED))


@PAIRS
def test_axis_of_vmap(collective, whole):
  want = derivatives(lambda x: whole(x, 0), TIED)
  outside = jax.vmap(lambda x: collective(x, "i"), out_axes=None, axis_name="i")
  assert_close(derivatives(outside, TIED), want)
  inside = jax.vmap(lambda x, t: jax.jvp(lambda x: collective(x, "i"), (x,), (t,))[1],
                    out_axes=None, axis_name="i")
  assert_close(inside(TIED, data(4, 2)), want[0])


def test_two_axes():
  f = jax.shard_map(lambda x: lax.pmax(x[0], ("i", "j")), mesh=mesh(i=2, j=2),
                    in_specs=P(("i", "j")), out_specs=P())
  assert_close(without_making_nan(jax.jit(jax.grad(lambda x: f(x).sum())), TIED),
               np.array([[0, 1], [.5, 0], [.5, 0], [0, 0]]))


def test_groups():
  def gradient(check_vma):
    f = jax.shard_map(lambda x: lax.pmax(x, "i", axis_index_groups=[[0, 1], [2, 3]]),
                      mesh=mesh(i=4), in_specs=P("i"), out_specs=P("i"), check_vma=check_vma)
    return jax.jit(jax.grad(lambda x: f(x).sum()))(TIED)

  assert_close(gradient(False), np.float32([[0, 2], [2, 0], [2, 1], [0, 1]]))
  with pytest.raises(NotImplementedError, match="check_vma=False"):
    gradient(True)
