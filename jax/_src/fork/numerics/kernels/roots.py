"""Inverses of increasing functions, in a bounded number of steps."""

import math
from collections.abc import Callable

from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.elementary import epsilon, largest
from jax._src.fork.numerics.kernels.pointwise import Formula, derivative, pointwise
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array

_MAX_STEPS = 200  # Twice what bisection alone needs.
_State = tuple[Array, Array, Array, Array, Array, Array]


def inverse(log_tails: Callable[..., tuple[Array, Array]], log_density: Formula, spread: Formula,
            n_parameters: int, upper: float = math.inf) -> Formula:
  """Returns the function of `(target, *parameters)` that solves log(cdf / sf) = target.

  Unlike the cdf, these log odds are nowhere flat, which suits Newton's method. The
  derivatives are those of the implicit function theorem.

  Args:
    log_tails: logcdf and logsf at `(u, *parameters)`, where u has its bulk near 0.
    log_density: the log density of u, likewise.
    spread: roughly the standard deviation of u, given the parameters.
    n_parameters: how many there are.
    upper: a bound on u.
  """
  def log_odds(u: Array, *parameters: Array) -> Array:
    return lax.sub(*log_tails(u, *parameters))

  def run(u: Array, target: Array, *parameters: Array) -> Array:
    """The reciprocal of the slope of the log odds, where they equal `target`."""
    log_product = -jnp.abs(target) - 2 * lax.log1p(lax.exp(-jnp.abs(target)))
    return lax.exp(log_product - log_density(u, *parameters))

  @api.jit
  def solve(target: Array, *parameters: Array) -> Array:
    score = target * lax.rsqrt(2.5 + jnp.abs(target) / 2) * spread(*parameters)
    return _newton(lambda u: log_odds(u, *parameters),
                   lambda u, value: run(u, value, *parameters), target, _squash(score), upper)

  def in_parameter(i: int) -> Formula:
    return lambda u, target, *parameters: (
        -derivative(log_odds, i + 1)(u, *parameters) * run(u, target, *parameters))

  return pointwise(solve, run, *map(in_parameter, range(n_parameters)))


def _newton(f: Formula, run: Formula, target: Array, start: Array, upper: float) -> Array:
  eps, far = epsilon(start), largest(start) ** .25

  def step(state: _State) -> _State:
    count, done, u, low, high, last_miss = state
    value = f(u)
    miss = value - target
    low, high = where(miss < 0, u, low), where(miss > 0, u, high)
    usable = jnp.abs(value) < .1 / eps  # Beyond, the slope is lost to rounding.
    newton = u - where(usable & (miss != 0), run(u, where(usable, value, 0)), 0) * (
        where(usable, miss, 0))
    # Convergence is quadratic, so one more step from here reaches the rounding error.
    close = usable & ((jnp.abs(miss) < eps ** .6) | (jnp.abs(newton - u) <= 4 * eps * jnp.abs(u)))
    healthy = usable & (low < newton) & (newton < high) & (jnp.abs(miss) < .9 * last_miss)
    middle = _unsquash((_squash(low) + _squash(high)) / 2)
    stuck = (middle <= low) | (middle >= high)
    new = where(close | healthy, newton, middle)
    last_miss = where(healthy, jnp.abs(miss), math.inf)
    return count + 1, done | close | stuck, where(done, u, new), low, high, last_miss

  full = lambda value: lax.full_like(start, value)
  state = (jnp.int32(0), jnp.isnan(start), start, full(-far), full(min(upper, far)), full(math.inf))
  return lax.while_loop(lambda s: (s[0] < _MAX_STEPS) & ~s[1].all(), step, state)[2]


def _squash(u: Array) -> Array:
  return lax.sign(u) * lax.log1p(jnp.abs(u))


def _unsquash(v: Array) -> Array:
  return lax.sign(v) * lax.expm1(jnp.abs(v))


def first_integer(holds: Callable[[Array], Array], lowest: Array, highest: Array) -> Array:
  """The least integer in a range that starts at 0 or 1 for which `holds` is true.

  It is taken to be true at `highest`, which may be infinite.
  """
  def probe(low: Array, high: Array) -> tuple[Array, Array]:
    # Squaring and geometric means find the order of magnitude in a few steps.
    end = jnp.minimum(high, largest(high))
    leap = jnp.minimum(lax.square(low + 3), lax.sqrt(low + 2) * lax.sqrt(end))
    k = lax.floor(where(end / 4 > low + 2, leap, low / 2 + end / 2))
    return k, (low < k) & (k < end)

  def step(bounds: tuple[Array, Array]) -> tuple[Array, Array]:
    low, high = bounds
    k, is_open = probe(low, high)
    yes = holds(where(is_open, k, lowest))
    return where(is_open & ~yes, k, low), where(is_open & yes, k, high)

  return lax.while_loop(lambda bounds: probe(*bounds)[1].any(), step, (lowest - 1, highest))[1]
