"""Constants that a body computes, or reads from outside, under a context mesh."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.sharding import AxisType

from helpers import assert_close, data

KINDS = [AxisType.Auto, AxisType.Explicit]


def mesh_of(kind, **sizes):
  return jax.make_mesh(tuple(sizes.values()), tuple(sizes), (kind,) * len(sizes))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("check_vma", [True, False])
def test_compile_time_eval_under_a_context_mesh(kind, check_vma):
  def body(x):
    with jax.ensure_compile_time_eval():
      table = jnp.cumsum(jnp.arange(3.))
      size = int(table.sum())  # Only a concrete value can do this.
      doubled = 2 * x  # A traced one is still staged.
    return size * doubled + table[1] * table.sum()

  with jax.set_mesh(mesh_of(kind, i=2)):
    f = jax.shard_map(body, in_specs=P("i"), out_specs=P("i"), check_vma=check_vma)
    assert_close(jax.jit(f)(jax.device_put(np.arange(4.), P("i"))), 8 * np.arange(4.) + 4)


def product(w, x, **options):
  def body(x):
    steps = lax.scan(lambda total, row: (total + jnp.sin(row @ w), None), 0., x)[0]
    return x @ w + steps * w[0]
  return jax.shard_map(body, out_specs=P("i"), **options)(x)


def by_hand(w, x):
  steps = jnp.sin(x @ w).reshape(2, -1).sum(1)
  return x @ w + jnp.repeat(steps, len(x) // 2) * w[0]


@pytest.mark.parametrize("spec, sizes", [
    (P(), dict(i=2)), (P(), dict(i=2, j=2))])
def test_closing_over_an_explicit_mesh(spec, sizes):
  w, x = data(2), data(4, 2)
  slope = lambda f: jax.grad(lambda w, x: (f(w, x) ** 2).sum(), (0, 1))
  want = by_hand(w, x), slope(by_hand)(w, x)
  with jax.set_mesh(mesh_of(AxisType.Explicit, **sizes)):
    w, x = jax.device_put(w, spec), jax.device_put(x, P("i"))
    got = jax.jit(product)(w, x), jax.jit(slope(product))(w, x)
    assert_close(got, want, rtol=1e-5)
    assert jax.typeof(got[1][0]) == jax.typeof(w)
    assert_close(jax.jit(lambda x: product(w, x))(x), want[0], rtol=1e-5)
    assert_close(product(w, x), want[0], rtol=1e-5)


def test_gradient_inside_in_a_closed_over_array():
  w, x = data(2), data(4, 2)
  want = jax.grad(lambda w: jnp.sin(x @ w).sum())(w)
  with jax.set_mesh(mesh_of(AxisType.Explicit, i=2)):
    def f(w, x):
      slope = lambda x: jax.grad(lambda w: jnp.sin(x @ w).sum())(w)
      return jax.shard_map(slope, out_specs=P())(x)
    assert_close(jax.jit(f)(jax.device_put(w, P()), jax.device_put(x, P("i"))), want, rtol=1e-5)
