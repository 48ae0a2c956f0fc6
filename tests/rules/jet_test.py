"""jet gives the derivatives along a curve that closed forms or nested jvps give."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.jet import jet
from jax.experimental.ode import odeint
from jax.sharding import PartitionSpec as P

from helpers import assert_close, data, mesh

IDS = np.array([0, 2, 0])


def derivatives(f, x, order):
  return jet(f, (x,), ([1.] + [0.] * (order - 1),))[1]


def assert_matches_forward_mode(f, order=3):
  x, *terms = (data(3, seed=seed) - 1 for seed in range(order + 1))
  along = lambda t: f(x + sum(v * t ** k / math.factorial(k) for k, v in enumerate(terms, 1)))

  def nested(t):
    g = lambda t: [along(t)]
    for _ in terms:
      g = lambda t, g=g: (lambda values, slopes: [*values, slopes[-1]])(*jax.jvp(g, (t,), (1.,)))
    return g(t)

  value, series = jax.jit(lambda x: jet(f, (x,), (terms,)))(x)
  assert_close([value, *series], jax.jit(nested)(0.), rtol=2e-4, atol=1e-4)


def test_series_of_a_loop():
  """Nested forward mode would take hours to trace this order."""
  power = lambda x: lax.scan(lambda c, _: (c * x, None), x, length=13)[0]
  assert_close(derivatives(power, 1., 14), [math.perm(14, k) for k in range(1, 15)], rtol=1e-4)


def test_solve():
  f = lambda t: jnp.linalg.solve(t * jnp.eye(2), jnp.ones(2))[0]
  assert_close(derivatives(f, 2., 3), [-1 / 4, 2 / 8, -6 / 16])


def newton(a):
  return lax.while_loop(lambda x: jnp.abs(x * x - a).max() > 1e-6, lambda x: (x + a / x) / 2, a + 1)


FUNCTIONS = {
    "while": newton,
    "scan": lambda x: lax.scan(lambda c, v: ((c[1], jnp.tan(v) * c[0], c[2] + 1), c[0] * c[2]),
                               (1., 2., 0), x, reverse=True)[1],
    "switch": lambda x: lax.switch(x.argmax(), [jnp.arcsin, jnp.ones_like, jnp.cbrt], x),
    "scatter": lambda x: x.at[IDS].add(x * x).at[1].set(x[0]),
    "sort": lambda x: jnp.sort(x) * x[jnp.argsort(x)],
    "whole powers": lambda x: (x - 2) ** jnp.arange(3),
}
MORE = {
    "complex": lambda x: jnp.abs(x + 1j * x * x) + jnp.sign(x + 1j).real,
    "random": lambda x: jax.jit(lambda k, x: x * jax.random.normal(k, (3,)))(jax.random.key(0), x),
    "checkpoint": jax.checkpoint(lambda x: jnp.prod(x) * x),
    "vmap": jax.vmap(lambda x: lax.cond(x > .5, newton, jnp.tan, x)),
    "gradient": jax.grad(lambda x: (lax.map(jnp.tan, x)[IDS] ** 3).sum()),
    "cholesky": lambda x: jnp.linalg.cholesky(jnp.outer(x, x) + jnp.eye(3)),
    "eigvalsh": lambda x: jnp.linalg.eigvalsh(jnp.outer(x, x) + jnp.diag(jnp.arange(3.))),
    "constant shapes": lambda x: jax.jit(lax.betainc)(2., 3., x),
    "gammainc": lambda x: jax.scipy.special.gammainc(2., x),
    "roll": lambda x: jnp.roll(x * x, jnp.array(2)),
    "frexp": lambda x: jnp.frexp(x)[0] * jnp.ldexp(x, IDS),
    "truncation": lambda x: lax.rem(-9 * x, x + 1) * (9 * x).astype(int),
    "softplus": jax.nn.softplus,
    "odeint": lambda x: odeint(lambda y, t: -y * y, x, jnp.array([0., 1.]))[1],
    "pool": lambda x: lax.reduce_window(x, 1., lax.mul, (2,), (1,), "SAME"),
}


@pytest.mark.parametrize("name", [
    *FUNCTIONS, *(pytest.param(name, marks=pytest.mark.sweep) for name in MORE)])
def test_matches_forward_mode(name):
  assert_matches_forward_mode((FUNCTIONS | MORE)[name])


def test_custom_rules_are_followed():
  """The steps of a bisection have no slope, and the root has."""
  def bisect(f, _):
    step = lambda i, x: x - jnp.sign(f(x)) * .5 ** i
    return lax.fori_loop(0, 24, step, 2.)

  root = lambda a: lax.custom_root(lambda x: x * x - a, 1., bisect, lambda g, y: y / g(1.))
  for f in (root, jax.jit(root), lambda a: lax.map(root, a[None])[0]):
    assert_close(derivatives(f, jnp.float32(4), 2), [1 / 4, -1 / 32])

  rounded = jax.custom_vjp(lambda x: jnp.round(x))
  rounded.defvjp(lambda x: (rounded(x), None), lambda _, g: (g,))
  assert_close(derivatives(lambda x: rounded(x) ** 2, 2.2, 2), [4, 2])


@pytest.mark.parametrize("backward", [jnp.negative, lambda g: jnp.clip(g, -1, 1)])
def test_identity_with_a_rule_is_an_identity_as_on_stock(backward):
  f = jax.custom_vjp(lambda x: x)
  f.defvjp(lambda x: (x, None), lambda _, g: (backward(g),))
  for g in (f, jax.jit(f)):
    assert_close(derivatives(lambda x, g=g: g(x) ** 3, 2., 2), [12, 12])


def test_custom_rule_may_close_over_a_constant():
  def f(x):
    scale = jnp.exp(jnp.asarray(0.)) * 3
    g = jax.custom_jvp(lambda x: scale * x)
    g.defjvps(lambda t, *_: scale * t)
    return g(x * x)

  assert_close(derivatives(f, 2., 2), [12, 6])


def test_our_formulas_at_a_high_order():
  assert_close(derivatives(jax.scipy.stats.norm.logpdf, 2., 12), [-2, -1] + [0] * 10)


def test_carry_that_does_not_move_needs_no_slope():
  f = lambda x: lax.scan(lambda c, _: ((c[0] * x + jnp.sqrt(c[1]), c[1] + 1), None), (x, 0.),
                         length=2)[0][0]
  assert_close(derivatives(f, 2., 2), [12, 12])


def test_gradient_of_jet():
  cube = lambda x: lax.scan(lambda c, _: (c * x, None), x, length=2)[0]
  assert_close(jax.grad(lambda x: derivatives(cube, x, 2)[1])(2.), 6.)


def test_inside_shard_map():
  f = lambda x: lax.pmax(lax.fori_loop(0, 2, lambda _, c: c * x, jnp.ones(1)), "i")
  series = jax.shard_map(lambda x: jet(f, (x,), ([jnp.ones(1), jnp.zeros(1)],))[1], mesh=mesh(i=2),
                         in_specs=P("i"), out_specs=P())
  assert_close(jax.jit(series)(jnp.array([1., 3])), [np.array([6]), np.array([2])])


def test_effect_happens_once():
  seen = []
  derivatives(lambda x: (jax.debug.callback(seen.append, x), x)[1], 2., 3)
  jax.effects_barrier()
  assert seen == [2]


def test_integer_primal_is_refused():
  with pytest.raises(TypeError, match="Pass a float"):
    derivatives(lambda x: lax.fori_loop(0, 2, lambda _, c: c * x, x), 2, 2)
