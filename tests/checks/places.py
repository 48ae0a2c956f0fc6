"""Ways to put a function of an array inside a transformation, which give another one."""

import jax
import jax.numpy as jnp
from jax import lax

from helpers import mesh


def nest(*places):
  def place(f):
    for each in reversed(places):
      f = each(f)
    return f
  return place


def grad(f):
  return jax.grad(lambda x: f(x).sum())


def jvp(f):
  return lambda x: jax.jvp(f, (x,), (jnp.ones_like(x),))[1]


def scan(f):
  return lambda x: lax.scan(lambda total, x: (total + f(x), None), 0 * x, jnp.stack([x, x]))[0]


def cond(f):
  """The other branch takes the value 7."""
  return lambda x: lax.cond(x.sum() == 7, jnp.cos, f, x)


def while_loop(f):
  def run(x):
    steps = 1 + (x.sum() > 4).astype(int)
    return lax.while_loop(lambda s: s[0] < steps, lambda s: (s[0] + 1, s[1] + f(x)), (0, 0 * x))[1]
  return run


def while_test(f):
  return lambda x: lax.while_loop(lambda x: f(x).sum() > 1.5, lambda x: x / 2, x)


def shard_map(f, **options):
  return jax.shard_map(f, mesh=mesh(i=2), in_specs=jax.P("i"), out_specs=jax.P("i"), **options)


def custom_jvp(f):
  """Its slope is not that of `f`, so a test sees whether the rule survived."""
  g = jax.custom_jvp(f)
  g.defjvp(lambda xs, dots: (g(*xs), 3 * xs[0] * dots[0]))
  return g


def custom_vjp(f):
  g = jax.custom_vjp(f)
  g.defvjp(lambda x: (g(x), x), lambda x, cotangent: (3 * x * cotangent,))
  return g


def ref(f):
  def run(x):
    buffer = jax.new_ref(x)

    def update(_, __):
      buffer[...] = f(buffer[...])
    lax.fori_loop(0, 1, update, None)
    return jax.freeze(buffer)
  return run
