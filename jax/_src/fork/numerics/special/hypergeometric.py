"""`hyp1f1` and `hyp2f1`, summed until their derivatives have converged too.

A series that ends at a = 0 still has a slope in a. So convergence is judged on a
bound on the terms in which no factor a + k is less than 1:

  jax.grad(hyp1f1)(0., 1., 2.)  # 3.68; stock's is 0
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.elementary import epsilon, largest
from jax._src.fork.numerics.kernels.pointwise import Formula, derivative, pointwise
from jax._src.fork.numerics.kernels.selection import at_most, nan_where, where
from jax._src.fork.numerics.kernels.series import by_precision
from jax._src.fork.numerics.kernels.wrapping import in_place_of
from jax._src.typing import Array

_MAX_TERMS = 100_000  # A series that needs more gives NaN.
_State = tuple[Any, ...]


def _series(tops: Sequence[Array], bottom: Array, x: Array,
            log_factor: Array | float = 0.) -> tuple[Array, Array, Array]:
  """A series with one lower parameter and x times its slope, each over exp(log_scale)."""
  *tops, bottom, x = jnp.broadcast_arrays(*tops, bottom, x)
  eps, big = epsilon(x), 2. ** by_precision(x, 30, 250)

  def step(state: _State) -> _State:
    count, going, term, bound, total, moment, shrunk = state
    k = count.astype(x.dtype)
    # At a pole the series has either ended already, or is infinite.
    pole = bottom + k == 0
    common = where(going & ~pole, x, 0) / where(pole, 1, bottom + k) / (k + 1)
    growth = jnp.abs(common) * math.prod(jnp.maximum(jnp.abs(a + k), 1) for a in tops)
    ratio = common * math.prod(a + k for a in tops)
    infinite = going & pole & (term * x * math.prod(a + k for a in tops) != 0)
    term, bound = term * ratio, lax.stop_gradient(at_most(bound * growth, largest(x)))
    total, moment = where(infinite, np.inf, total + term), moment + (k + 1) * term
    converged = ((growth < 1) & (k > -bottom)
                 & (bound * (k + 1) <= eps * (1 - growth) * jnp.maximum(jnp.abs(total), eps)))
    shrink = where(jnp.abs(term) > big, 1 / big, lax.full_like(x, 1))
    ended = (term == 0) & (bound == largest(x))  # Only its slopes go on, and overflow.
    going &= ~converged & ~ended & ~pole & jnp.isfinite(total)
    return (count + 1, going, term * shrink, bound * shrink, total * shrink, moment * shrink,
            shrunk + (shrink < 1).astype(x.dtype))

  one, zero = lax.full_like(x, 1), lax.full_like(x, 0)
  _, going, term, _, total, moment, shrunk = lax.while_loop(
      lambda s: (s[0] < _MAX_TERMS) & s[1].any(), step,
      (jnp.int32(0), jnp.ones_like(x, bool), one, one, one, zero, zero))
  log_scale = shrunk * math.log(big) + log_factor
  overflows = (log_scale > math.log(largest(x))) & (x > 0)
  return nan_where(going & (term != 0) & ~overflows, total), moment, log_scale


def _scaled(total: Array, log_scale: Array) -> Array:
  half = lax.exp(at_most(log_scale / 2, math.log(largest(total)) - 1))
  return total * half * half


@api.jit
def _hyp1f1(a: Array, b: Array, x: Array) -> Array:
  # Kummer's transformation spares a negative x the cancellation, but fails at a pole.
  flip = (x < 0) & ~((b <= 0) & (b == lax.floor(b)))
  endless = jnp.isinf(x) & (a >= 0) & (b > 0)
  safe = where(endless, 0, x)
  total, _, log_scale = _series([where(flip, b - a, a)], b, where(flip, -safe, safe),
                                where(flip, safe, 0))
  result = _scaled(total, log_scale)
  return where(endless & (a > 0), where(x > 0, np.inf, 0), result)


def _is_pole(a: Array, b: Array, x: Array) -> Array:
  """b + k is 0 in some term, and the series has not ended before it."""
  ends = (x == 0) | ((a == lax.floor(a)) & (b <= a) & (a <= 0))
  return (b <= 0) & (b == lax.floor(b)) & ~ends


@api.jit
def _slope_in_b(a: Array, b: Array, x: Array) -> Array:
  """At a pole the slope is infinite, and has the sign opposite to the residue's.

  With m = 1 - b, that is the sign of (a)_m (-x)^m hyp1f1(a + m, m + 1, x) (DLMF 13.2.5).
  """
  pole = _is_pole(a, b, x)
  m = where(pole, 1 - b, 0)
  b = where(pole, m + 1, b)
  value, slope = api.jvp(lambda b: _hyp1f1(a + m, b, x), [b], [lax.full_like(b, 1)])
  negative_factors = jnp.clip(lax.ceil(-a), 0, m) + where(x > 0, m, 0)
  infinity = where(negative_factors % 2 == 0, np.inf, lax.full_like(m, -np.inf))
  return where(pole, value, slope) * where(pole, infinity, 1)


def converged_hyp1f1(stock: Formula) -> Formula:
  def slope(_: Array, a: Array, b: Array, x: Array) -> Array:
    return a / b * formula(a + 1, b + 1, x)

  def in_a(_: Array, a: Array, b: Array, x: Array) -> Array:
    return nan_where(_is_pole(a, b, x), derivative(_hyp1f1, 0)(a, b, x))

  formula = pointwise(_hyp1f1, in_a, lambda _, *args: pointwise(_slope_in_b)(*args), slope)
  return in_place_of(stock, formula, strong=True)


@api.jit
def _hyp2f1_inside(a: Array, b: Array, c: Array, x: Array) -> Array:
  """For 0 <= x < 1 and positive parameters.

  Near 1 the series is slow, and the usual transformation is singular at an integer
  c - a - b. Instead, Taylor steps of the differential equation halve the gap to 1.
  """
  start = 1 - 1 / jnp.maximum(c, 2)
  far = x > start
  start = where(far, lax.stop_gradient(start), x)
  total, moment, log_scale = _series([a, b], c, start)
  far, x = jnp.broadcast_arrays(far, x, total)[:2]

  def halve(state: _State) -> _State:
    going, gap, value, slope = state
    last = gap / 2 <= 1 - x
    new_gap = where(going, where(last, 1 - x, gap / 2), gap)
    value, slope = _taylor_step(a, b, c, gap, gap - new_gap, value, slope)
    return going & ~last & jnp.isfinite(value), new_gap, value, slope

  gap = where(far, 1 - start, .5)
  state = far, gap, total, where(far, moment, 0) * gap / (1 - gap)
  return _scaled(lax.while_loop(lambda s: s[0].any(), halve, state)[2], log_scale)


def _taylor_step(a: Array, b: Array, c: Array, gap: Array, h: Array, value: Array,
                 slope: Array) -> tuple[Array, Array]:
  """Moves F, and F' times the gap, by h from x = 1 - gap."""
  x, t = 1 - gap, h / gap

  def step(state: _State) -> _State:
    count, going, first, second, power, value, slope = state
    n = count.astype(x.dtype)
    drift = n * (1 - 2 * x) + (c - a - b - 1) + (a + b + 1) * gap
    third = ((n + a) * (n + b) * gap * first - (n + 1) * drift * second) / (x * (n + 1) * (n + 2))
    third = where(going, third, 0)
    value, slope = value + third * power * t, slope + (n + 2) * third * power
    going &= (n < least) | (jnp.abs(third * power) * (n + 2) > epsilon(x) * jnp.abs(slope))
    return count + 1, going & jnp.isfinite(value), second, third, power * t, value, slope

  least = -math.log2(epsilon(x))
  state = (jnp.int32(0), h > 0, value, slope, t, value + slope * t, slope)
  *_, value, slope = lax.while_loop(lambda s: (s[0] < _MAX_TERMS) & s[1].any(), step, state)
  return value, slope * (1 - t)


def converged_hyp2f1(stock: Formula) -> Formula:
  @api.jit
  def hyp2f1(a: Array, b: Array, c: Array, x: Array) -> Array:
    size = jnp.maximum(jnp.maximum(jnp.abs(a), jnp.abs(b)), jnp.abs(c))
    defined = (size < 1e6) & ~jnp.isnan(x)  # Stock loops once for each unit of a parameter.
    positive = defined & (a >= 0) & (b >= 0) & (c > 0)
    inside, at_one = positive & (x >= 0) & (x < 1), positive & (x == 1) & (c > a + b)
    only = lambda mask, *others: [where(mask, *pair) for pair in zip((a, b, c, x), others)]

    p, q, r, _ = only(at_one, 1, 1, 3, 1)
    gauss = lax.exp(lax.lgamma(r) - lax.lgamma(r - p) + (lax.lgamma(r - p - q) - lax.lgamma(r - q)))
    elsewhere = defined & ~inside & ~at_one
    result = where(elsewhere, stock(*only(elsewhere, .5, .5, 1.25, .25)), gauss)
    result = where(inside, _hyp2f1_inside(*only(inside, 1, 1, 1, 0)), result)
    return nan_where(~defined, result)

  def slope(_: Array, a: Array, b: Array, c: Array, x: Array) -> Array:
    return a * b / c * formula(a + 1, b + 1, c + 1, x)

  formula = pointwise(hyp2f1, None, None, None, slope)
  return in_place_of(stock, formula, on_complex=stock, strong=True)
