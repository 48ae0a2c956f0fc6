"""Both tails of the gamma distribution in log space, and their inverse.

For x < 1 a power series gives the lower tail, so accurately that the upper follows.
Otherwise the tail that leads away from the mean is integrated in s = |log(t / x)|.
"""

import math

from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels import quadrature, roots, stirling
from jax._src.fork.numerics.kernels.densities import gamma_logpdf
from jax._src.fork.numerics.kernels.elementary import both_tails, exp
from jax._src.fork.numerics.kernels.selection import where
from jax._src.fork.numerics.kernels.series import by_precision, exp_excess
from jax._src.typing import Array

# The lower integrand decays like exp(-a s). This many steps of the recurrence in a
# make that fast enough for the quadrature.
SHIFT = 8


@api.jit
def log_tails(a: Array, x: Array, log_x: Array) -> tuple[Array, Array]:
  """log P(a, x) and log Q(a, x). x may have underflowed, if `log_x` has not."""
  small = x < 1
  series = _log_lower_series(a, where(small, x, 0), where(small, log_x, -1))
  x = where(small, 1, x)
  is_lower = x < a
  return both_tails(where(small, series, _log_outer_tail(a, x, is_lower)), small | is_lower)


def _log_lower_series(a: Array, x: Array, log_x: Array) -> Array:
  terms = by_precision(x, 11, 19)
  total = -a * x * lax.polynomial(
      -x, [1 / math.factorial(n) / (a + n) for n in range(1, terms + 1)], unroll=terms)
  return a * log_x - stirling.log_factorial(a) + lax.log1p(total)


def _log_outer_tail(a: Array, x: Array, is_lower: Array) -> Array:
  head, term = jnp.zeros_like(x - a), where(is_lower, 1 / where(is_lower, a, 1), 0)
  for k in range(1, SHIFT + 1):
    head, term = head + term, term * (x / (a + k))
  weight = where(is_lower, term * (a + SHIFT), 1)
  slope = where(is_lower, (a - x) + SHIFT, x - a)
  direction = where(is_lower, -1, lax.full_like(slope, 1))
  width, mean = quadrature.decay(
      lambda s, slope, x: slope * s + x * exp_excess(direction * s), (slope, x), slope, x)
  return gamma_logpdf(a, x) + lax.log(x * width) + lax.log(head / width + weight * mean)


def _position(u: Array, a: Array) -> tuple[Array, Array]:
  return (a + 1) * exp(u), lax.log1p(a) + u


def _log_density(u: Array, a: Array) -> Array:
  x, log_x = _position(u, a)
  small = x < 1
  return where(small, a * log_x - x - lax.lgamma(a),
               gamma_logpdf(a, where(small, 1, x)) + log_x)


# The upper tail has underflowed long before x is 3000 (a + 1).
_solve = roots.inverse(lambda u, a: log_tails(a, *_position(u, a)), _log_density,
                       lambda a: lax.rsqrt(a + 1), 1, upper=math.log(3000))


def inverse(log_odds: Array, a: Array) -> tuple[Array, Array]:
  """The x at which log(P / Q) is `log_odds`, and its logarithm."""
  return _position(_solve(log_odds, a), a)
