"""Every kind of derivative rule is covered."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import hijax

from helpers import assert_close
from strong_zeros.modes import FIRST_ORDER, SECOND_ORDER, assert_cured, strong

X = np.float32([0, 2])


@pytest.fixture(params=["classic", "hijax"])
def rules(request):
  on = request.param == "hijax"
  with jax._src.config.custom_jvp3(on), jax._src.config.custom_vjp3(on):
    yield request.param


def masked(f):
  return lambda x: jnp.where(x > 0, f(x), 0).sum()


def test_forward_mode():
  assert strong(jax.jvp, jnp.sqrt, (0.0,), (0.0,)) == (0, 0)


def test_sin():
  assert strong(jax.grad(masked(lax.sin)), np.nan) == 0


@pytest.mark.parametrize("mode", FIRST_ORDER | SECOND_ORDER)
def test_custom_jvp(mode, rules):
  log = jax.custom_jvp(lambda x: jnp.log(x))
  log.defjvp(lambda xs, ts: (log(*xs), ts[0] / xs[0]))
  assert_cured((FIRST_ORDER | SECOND_ORDER)[mode], masked(log), lambda x: jnp.log(x[1]), X)


@pytest.mark.parametrize("mode", FIRST_ORDER)
def test_constant_argument_of_custom_jvp(mode, rules):
  f = jax.custom_jvp(lambda x, y: x + jnp.sqrt(y))
  f.defjvp(lambda xs, ts: (f(*xs), ts[0] + ts[1] * (0.5 / jnp.sqrt(xs[1]))))
  assert strong(FIRST_ORDER[mode](lambda x: f(x, jnp.zeros(()))), jnp.ones(())) == 1


def dividing_by(how):
  log = jax.custom_vjp(lambda x: jnp.log(x))
  log.defvjp(lambda x: (log(x), x), lambda x, g: (how(g, x),))
  return log


def with_custom_rule(g, x):
  divide = jax.custom_jvp(lambda g: g / x)
  divide.defjvps(lambda t, _, g: t / x)
  return divide(g)


DIVISIONS = {
    "operator": lambda g, x: g / x,
    "closure of a jit": lambda g, x: jax.jit(lambda x: g / x)(x),
    "vmap": jax.vmap(jnp.divide),
    "cond": lambda g, x: lax.cond(x[1] > 0, jnp.divide, jnp.multiply, g, x),
    "scan": lambda g, x: lax.scan(lambda c, _: ((c[1] / x, g), None), (x, x), length=2)[0][0],
    "while": lambda g, x: lax.while_loop(
        lambda c: c[0] < 1, lambda c: (c[0] + 1, c[1] / x), (0, g))[1],
    "checkpoint": jax.checkpoint(jnp.divide),
    "custom_jvp": with_custom_rule,
    "shard_map": lambda g, x: jax.shard_map(
        jnp.divide, mesh=jax.sharding.Mesh(jax.devices()[:1], "i"), in_specs=jax.P(),
        out_specs=jax.P())(g, x),
}


@pytest.mark.parametrize("how", DIVISIONS)
def test_custom_vjp(how, rules, request):
  if (how, rules) == ("custom_jvp", "hijax"):
    request.applymarker(pytest.mark.xfail(reason="A hijax primitive applied to a tangent."))
  assert_close(strong(jax.grad(masked(dividing_by(DIVISIONS[how]))), X), np.float32([0, 0.5]))


def test_unused_output_of_custom_vjp(rules):
  f = jax.custom_vjp(lambda x: (x, jnp.log(x)))
  f.defvjp(lambda x: (f(x), x), lambda x, g: (g[0] + g[1] / x,))
  assert strong(jax.grad(lambda x: f(x)[0]), 0.0) == 1


def test_backward_rule_may_use_numpy():
  log = dividing_by(lambda g, x: np.asarray(g) / float(x))
  assert strong(jax.grad(log), 2.0) == 0.5


class Log(hijax.HiPrim):
  def __init__(self, aval):
    self.in_avals, self.out_aval, self.params = (aval,), aval, {}
    super().__init__()

  def expand(self, x):
    return jnp.log(x)

  def lin(self, nonzeros, x):
    return self(x), x

  def linearized(self, x, t):
    return t / x

  vjp_fwd = lin
  vjp_bwd_retval = lambda self, x, g: (g / x,)


def test_hijax_primitive():
  log = Log(jax.typeof(0.0))
  assert strong(jax.grad(masked(log)), 0.0) == 0
  assert strong(lambda: jax.linearize(log, 0.0)[1](0.0)) == 0


def test_linear_transpose():
  transposed = strong(jax.linear_transpose, lambda t: t / X, X)
  assert_close(jax.jit(lambda f, g: f(g))(transposed, X)[0], np.float32([0, 1]))


def test_linear_call():
  divide = lambda x, t: t / x
  log = jax.custom_jvp(lambda x: jnp.log(x))
  log.defjvps(lambda t, _, x: jax.custom_derivatives.linear_call(divide, divide, x, t))
  assert_close(strong(jax.grad(masked(log)), X), np.float32([0, 0.5]))


@pytest.mark.parametrize("mode", FIRST_ORDER)
def test_custom_root(mode):
  def root(a):
    return lax.custom_root(lambda x: x * x - a, a, lambda f, a: jnp.sqrt(a),
                           lambda g, y: y / g(jnp.ones_like(y)))
  assert_cured(FIRST_ORDER[mode], masked(root), lambda a: jnp.sqrt(a[1]), X)
