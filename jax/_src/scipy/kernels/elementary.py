"""Logarithms and exponentials that keep their relative accuracy and make no NaN."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from jax._src import dtypes, lax
from jax._src import numpy as jnp
from jax._src.typing import Array

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)
NEAR = .25  # The reach of our series.


def epsilon(x: Array) -> float:
  return float(dtypes.finfo(x.dtype).eps)


def smallest(x: Array) -> float:
  return float(dtypes.finfo(x.dtype).tiny)


def largest(x: Array) -> float:
  return float(dtypes.finfo(x.dtype).max)


def by_precision(x: Array, single: int, double: int) -> int:
  """How many terms or nodes the dtype of `x` needs."""
  return double if x.dtype == np.float64 else single


def horner(x: Array, coefficients: Sequence[float]) -> Array:
  """The polynomial with these coefficients, lowest degree first."""
  return lax.polynomial(x, [lax.lax._const(x, c) for c in coefficients], unroll=len(coefficients))


def bessel_asymptote(order: int, terms: int) -> np.ndarray:
  """Coefficients of sqrt(x) exp(-x) I(order, x), as a series in 1 / x."""
  ratios = (((2 * k - 1) ** 2 - 4 * order ** 2) / (8 * k) for k in range(1, terms))
  return np.cumprod([1 / math.sqrt(2 * math.pi), *ratios])


def at_most(x: Array, bound: float) -> Array:
  """The minimum. Unlike `minimum`, it selects tangents, which may be infinite."""
  return jnp.where(x > bound, bound, x)


def at_least(x: Array, bound: float) -> Array:
  return jnp.where(x < bound, bound, x)


def exp(x: Array) -> Array:
  """exp(x). Where that underflows its slope is 0, even if x has an infinite one."""
  return lax.exp(jnp.where(x < math.log(smallest(x)) + math.log(epsilon(x)), -np.inf, x))


def exp_or_infinity(x: Array) -> Array:
  """As `exp`, and its slope is 0 where it overflows too."""
  overflows = x > math.log(largest(x))
  return jnp.where(overflows, np.inf, exp(jnp.where(overflows, 0, x)))


def log1mexp(x: Array) -> Array:
  """log(1 - exp(x)), for x <= 0: the log of the other tail."""
  near, zero = x > -LOG_2, x > -smallest(x)
  result = jnp.where(near, lax.log(-lax.expm1(jnp.where(near & ~zero, x, -1))),
                     lax.log1p(-exp(jnp.where(near, -1, x))))
  return jnp.where(zero, -np.inf, result)


def both_tails(log_tail: Array, is_lower: Array) -> tuple[Array, Array]:
  """The logs of the lower and upper tail, given one of them."""
  other = log1mexp(log_tail)
  return jnp.where(is_lower, log_tail, other), jnp.where(is_lower, other, log_tail)


def log_share(p: Array, rest: Array) -> Array:
  """log(p), where p + rest = 1 and only the smaller of them need be accurate."""
  small = p < rest
  return jnp.where(small, lax.log(jnp.where(small, p, 1)), lax.log1p(-jnp.where(small, 0, rest)))


def log_odds(p: Array, rest: Array) -> Array:
  return log_share(p, rest) - log_share(rest, p)


def log1p_square(x: Array) -> Array:
  """log(1 + x * x), also where the square overflows."""
  far = jnp.abs(x) > 1 / epsilon(x)
  near_x = jnp.where(far, 0, x)
  log = lax.log1p(jnp.where(far, jnp.where(x < 0, -x, x), near_x * near_x))
  return jnp.where(far, 2 * log, log)


def log_and_excess(u: Array, d: Array) -> tuple[Array, Array]:
  """log(u) and log(u) - d, where the caller knows d = u - 1 better than u tells it."""
  near, excess, log = jnp.abs(d) < NEAR, log1p_excess(d), lax.log(u)
  return jnp.where(near, d + excess, log), jnp.where(near, excess, log - d)


def log1p_excess(gap: Array, scale: Array | float = 1.) -> Array:
  """scale * (log(1 + d) - d), for d = gap / scale within NEAR. It is no NaN for any d >= -1."""
  s = gap / (scale + gap / 2)  # log(1 + d) = 2 atanh(s / 2)
  series = [1 / ((2 * k + 3) * 4 ** (k + 1)) for k in range(by_precision(gap, 4, 10))]
  return s * (scale * (s * s) * horner(s * s, series) - gap / 2)


def exp_excess(x: Array) -> Array:
  """exp(x) - 1 - x, for |x| up to a thousand."""
  series = horner(x, [0, 0, *(1 / math.factorial(k) for k in range(2, by_precision(x, 8, 14)))])
  return lax.select(lax.abs(x) < NEAR, series, lax.exp(x) - 1 - x)


def exprel(x: Array) -> Array:
  """(exp(x) - 1) / x, which is 1 at 0."""
  near = jnp.abs(x) < NEAR
  far = jnp.where(near, 1, x)
  series = horner(jnp.where(near, x, 0),
                  [1 / math.factorial(k + 1) for k in range(by_precision(x, 9, 15))])
  return jnp.where(near, series, lax.expm1(far) / far)


def vanishing_power(distance: Array, power: Array | float) -> Array:
  """distance ** power at distance = 0, with its derivatives to second order.

  One that is infinite is 0 here, and so is the value for a negative power.
  """
  return jnp.where(power == 0, 1, jnp.where(
      power == 1, distance, jnp.where(power == 2, distance * distance, 0)))
