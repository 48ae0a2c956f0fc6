"""Constants that a body computes, or reads from outside, under a context mesh."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

from helpers import assert_close, data, mesh


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("check_vma", [True, False])
def test_compile_time_eval_under_a_context_mesh(explicit, check_vma):
  def body(x):
    with jax.ensure_compile_time_eval():
      table = jnp.cumsum(jnp.arange(3.))
      size = int(table.sum())  # Only a concrete value can do this.
      doubled = 2 * x  # A traced one is still staged.
    return size * doubled + table[1] * table.sum()

  with jax.set_mesh(mesh(i=2, explicit=explicit)):
    f = jax.shard_map(body, in_specs=P("i"), out_specs=P("i"), check_vma=check_vma)
    for run in jax.jit(f), f:
      assert_close(run(jax.device_put(np.arange(4.), P("i"))), 8 * np.arange(4.) + 4)


def test_collective_at_compile_time_without_jit():
  def body(x):
    with jax.ensure_compile_time_eval():
      return x * jax.jit(lambda y: lax.psum(y, "i"))(jnp.ones(()))
  f = jax.shard_map(body, mesh=mesh(i=2), in_specs=P("i"), out_specs=P("i"))
  assert_close(f(np.arange(2.)), [0, 2])


def product(w, x, **options):
  def body(x):
    steps = lax.scan(lambda total, row: (total + jnp.sin((row * w).sum()), None), 0., x)[0]
    return (x * w).sum(1) + steps * w.sum()
  return jax.shard_map(body, out_specs=P("i"), **options)(x)


def by_hand(w, x):
  steps = jnp.sin(x @ w).reshape(2, -1).sum(1)
  return x @ w + jnp.repeat(steps, len(x) // 2) * w.sum()


@pytest.mark.parametrize("spec, sizes, options", [
    (P(), dict(i=2), {}), (P(), dict(i=2, j=2), dict(check_vma=False)),
    (P("j"), dict(i=2, j=2), dict(axis_names={"i"}))])
def test_closing_over_an_explicit_mesh(spec, sizes, options):
  f = functools.partial(product, **options)
  w, x = data(2), data(4, 2)
  slope = lambda f: jax.grad(lambda w, x: (f(w, x) ** 2).sum(), (0, 1))
  want = by_hand(w, x), slope(by_hand)(w, x)
  with jax.set_mesh(mesh(explicit=True, **sizes)):
    w, x = jax.device_put(w, spec), jax.device_put(x, P("i"))
    got = jax.jit(f)(w, x), jax.jit(slope(f))(w, x)
    assert_close(got, want, rtol=1e-5)
    assert jax.typeof(got[1][0]) == jax.typeof(w)
    assert_close(jax.jit(lambda x: f(w, x))(x), want[0], rtol=1e-5)
    assert_close(f(w, x), want[0], rtol=1e-5)


def test_arrays_like_a_closed_over_one():
  def loss(w, x):
    body = lambda x: (jax.nn.relu(w) + jnp.ones_like(w)) * x
    return jax.shard_map(body, out_specs=P("i"))(x).sum()

  with jax.set_mesh(mesh(i=2, explicit=True)):
    w, x = jax.device_put(np.float32([2, -1]), P()), jax.device_put(np.arange(4.), P("i"))
    assert_close(jax.jit(jax.value_and_grad(loss))(w, x), (10, np.float32([2, 0])))


def test_gradient_inside_in_a_closed_over_array():
  w, x = data(2), data(4, 2)
  want = jax.grad(lambda w: jnp.sin(x @ w).sum())(w)
  with jax.set_mesh(mesh(explicit=True, i=2)):
    def f(w, x):
      slope = lambda x: jax.grad(lambda w: jnp.sin(x @ w).sum())(w)
      return jax.shard_map(slope, out_specs=P())(x)
    assert_close(jax.jit(f)(jax.device_put(w, P()), jax.device_put(x, P("i"))), want, rtol=1e-5)


def test_closed_over_array_as_a_carry_and_in_a_rule():
  times = jax.custom_vjp(jnp.multiply)
  times.defvjp(lambda a, b: (a * b, (a, b)), lambda saved, g: (g * saved[1], g * saved[0]))

  def row(w, x):
    grown = lax.fori_loop(0, 2, lambda _, y: jnp.sin(y), w)
    return times(w, x) + lax.cond(x[0] > 1.5, lambda: w, lambda: grown * x)

  def across_devices(w, x):
    return jax.shard_map(lambda x: row(w, x[0])[None], out_specs=P("i"))(x)

  w, x = data(3), np.float32([[1, 2, 3], [2, 3, 4]])
  both = lambda f: jax.jit(jax.value_and_grad(lambda w, x: (f(w, x) ** 2).sum(), (0, 1)))
  want = both(jax.vmap(row, (None, 0)))(w, x)
  with jax.set_mesh(mesh(i=2, explicit=True)):
    assert_close(both(across_devices)(jax.device_put(w, P()), jax.device_put(x, P("i"))), want)


def test_array_that_is_split_over_the_devices_must_be_an_argument():
  with jax.set_mesh(mesh(i=2, explicit=True)), pytest.raises(NotImplementedError, match="argument"):
    jax.jit(product)(jax.device_put(data(2), P("i")), jax.device_put(data(4, 2), P("i")))
