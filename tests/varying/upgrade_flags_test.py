"""The rules and loops that upstream is moving to get the same types as the classic ones."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax._src import config

from helpers import assert_close, data, mesh
from varying.oracle import Varying, agrees

X, W = Varying([.5, 1.], [-2., 3.]), data(2)


@pytest.fixture(autouse=True)
def upgraded():
  with contextlib.ExitStack() as stack:
    for flag in config.custom_jvp3, config.custom_vjp3:
      stack.enter_context(flag(True))
    yield


def product(total=lambda ct, x: ct):
  """`a * b`, with a rule that makes the cotangent of `a` with `total`."""
  times = jax.custom_vjp(lambda a, b: a * b)
  times.defvjp(lambda a, b: (a * b, (a, b)),
               lambda saved, g: (total(g * saved[1], saved[0]), g * saved[0]))
  return times


def summing(ct, a):
  return lax.psum(ct, "i") if "i" in jax.typeof(ct).mat.varying else ct


def smooth_product():
  times = jax.custom_jvp(lambda a, b: jnp.sin(a) * b)
  times.defjvp(lambda xs, ts: (times(*xs), jnp.cos(xs[0]) * ts[0] * xs[1] + jnp.sin(xs[0]) * ts[1]))
  return times


def test_constant_tangent():
  step = jax.custom_jvp(jnp.floor)
  step.defjvp(lambda xs, _: (step(*xs), jnp.zeros(2)))
  agrees(lambda x: jax.jvp(step, (x,), (x,)), X, order=0)


def test_cotangent_is_summed_once():
  agrees(lambda x, w: product()(w, x), X, W, order=2)
  agrees(lambda x, w: product(summing)(w, x), X, W)


def test_static_argument_and_symbolic_zeros():
  power = jax.custom_vjp(lambda n, a, b: a ** n * b["x"], nondiff_argnums=(0,))
  power.defvjp(lambda n, a, b: (a.value ** n * b["x"].value, (a.value, b["x"].value)),
               lambda n, s, g: (g * n * s[0] ** (n - 1) * s[1], {"x": g * s[0] ** n}),
               symbolic_zeros=True)
  agrees(lambda x, w: lax.cond(x[0] > 0, lambda: power(3, w, {"x": x}), lambda: x), X, W)


CALLS = {"vjp": product, "summing vjp": lambda: product(summing), "jvp": smooth_product,
         "batched vjp": lambda: jax.vmap(product())}


@pytest.mark.parametrize("name", CALLS)
def test_rule_in_a_branch(name):
  agrees(lambda x, w: lax.cond(x[0] > 0, lambda: CALLS[name]()(w, x), lambda: x), X, W)


@pytest.mark.parametrize("name", ["vjp", "jvp"])
def test_rule_in_a_loop_of_each_devices_own(name):
  def f(x, w):
    step = lambda carry: (carry[0] + 1, CALLS[name]()(carry[1], x) + CALLS[name]()(w, x))
    return lax.while_loop(lambda carry: carry[0] < x[1], step, (0, w))[1]
  agrees(f, X, W)


def test_scan_from_zeros():
  def f(x, w):
    step = lambda carry, v: ((carry[0] + v * carry[1], carry[1] * 2), carry[0])
    return jax.jvp(lambda x: lax.scan(step, (jnp.zeros(()), w[0]), x), (x,), (x,))

  with config.scan3(True):
    agrees(f, X, W, order=0)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_keeps_its_carry_and_direction(reverse):
  """The oracle runs without the flag, under which stock's own scan gets both wrong."""
  def f(flag, x):
    with config.scan3(flag):
      return lax.scan(lambda carry, v: (2 * carry + v, carry), jnp.ones(1), x, reverse=reverse)

  x = np.arange(4, dtype=np.float32)
  spread = jax.shard_map(lambda x: f(True, x), mesh=mesh(i=2), in_specs=P("i"), out_specs=P("i"))
  assert_close(jax.jit(spread)(x),
               jax.tree.map(lambda *ys: np.concatenate(ys), f(False, x[:2]), f(False, x[2:])))
