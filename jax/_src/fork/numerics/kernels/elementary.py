"""Logarithms and exponentials that stay accurate to the limits of a dtype, and make no NaN."""

import math

import numpy as np
from jax._src import dtypes, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.pointwise import pointwise
from jax._src.fork.numerics.kernels.selection import at_most, where
from jax._src.typing import Array

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)


def epsilon(x: Array) -> float:
  return float(dtypes.finfo(x.dtype).eps)


def smallest(x: Array) -> float:
  return float(dtypes.finfo(x.dtype).tiny)


def largest(x: Array) -> float:
  return float(dtypes.finfo(x.dtype).max)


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
