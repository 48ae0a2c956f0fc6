"""Logarithms and exponentials that keep their relative accuracy and make no NaN."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from jax._src import dtypes, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.pointwise import pointwise
from jax._src.fork.numerics.kernels.selection import where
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
  return where(x > bound, bound, x)


def at_least(x: Array, bound: float) -> Array:
  return where(x < bound, bound, x)


def reciprocal_change(y: Array) -> Array:
  """1, with the derivatives of 1 / y relative to its value. y is finite and not 0.

  Times `x / stop_gradient(y)` it is x / y, whose own slope holds y ** -2 and so overflows
  long before the answer.
  """
  if not y.ndim:  # XLA would compile a kernel for this one number.
    return _scalar_one(y)
  fixed = lax.stop_gradient(y)
  return 1 / (1 + (y - fixed) * (1 / fixed))


_scalar_one = pointwise(lambda y: lax.full_like(y, 1), lambda one, y: -one / y)


def exp(x: Array) -> Array:
  """exp(x). Where that underflows its slope is 0, even if x has an infinite one."""
  return lax.exp(where(x < math.log(smallest(x)) + math.log(epsilon(x)), -np.inf, x))


def exp_or_infinity(x: Array) -> Array:
  """As `exp`, and its slope is 0 where it overflows too."""
  overflows = x > math.log(largest(x))
  return where(overflows, np.inf, exp(where(overflows, 0, x)))


def bounded_exp(x: Array) -> Array:
  """exp(x), kept from overflowing, for a factor that may meet a 0."""
  return exp(at_most(x, math.log(largest(x)) - 1))


def log1mexp(x: Array) -> Array:
  """log(1 - exp(x)), for x <= 0: the log of the other tail."""
  near, zero = x > -LOG_2, x >= 0
  result = where(near, lax.log(-lax.expm1(where(near & ~zero, x, -1))),
                 lax.log1p(-exp(where(near, -1, x))))
  return where(zero, -np.inf, result)


def both_tails(log_tail: Array, is_lower: Array) -> tuple[Array, Array]:
  """The logs of the lower and upper tail, given one of them."""
  other = log1mexp(log_tail)
  return where(is_lower, log_tail, other), where(is_lower, other, log_tail)


def log_share(p: Array, rest: Array) -> Array:
  """log(p), where p + rest = 1 and only the smaller of them need be accurate."""
  small = p < rest
  return where(small, lax.log(where(small, p, 1)), lax.log1p(-where(small, 0, rest)))


def log_odds(p: Array, rest: Array) -> Array:
  return log_share(p, rest) - log_share(rest, p)


def logit(p: Array) -> Array:
  return log_odds(p, 1 - p)


def log1p_square(x: Array) -> Array:
  """log(1 + x * x), also where the square overflows."""
  far = jnp.abs(x) > 1 / epsilon(x)
  near_x = where(far, 0, x)
  log = lax.log1p(where(far, where(x < 0, -x, x), near_x * near_x))
  return where(far, 2 * log, log)


def log_and_excess(u: Array, d: Array) -> tuple[Array, Array]:
  """log(u) and log(u) - d, where the caller knows d = u - 1 better than u tells it."""
  near, excess, log = jnp.abs(d) < NEAR, log1p_excess(d), lax.log(u)
  return where(near, d + excess, log), where(near, excess, log - d)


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
  """(exp(x) - 1) / x, for x within NEAR."""
  return horner(x, [1 / math.factorial(k + 1) for k in range(by_precision(x, 8, 15))])
