"""The gamma and beta log densities, from which the common mass functions follow too.

At large shapes the textbook terms cancel: in float32 nothing is left of the gamma
density at a = 1e7. There the formulas are centred on the mean, where the terms of
first order drop out exactly. Both forms share their logarithms.
"""

import numpy as np
from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels import stirling
from jax._src.fork.numerics.kernels.elementary import LOG_2PI, smallest
from jax._src.fork.numerics.kernels.pointwise import derivative, pointwise, quotient
from jax._src.fork.numerics.kernels.selection import where
from jax._src.fork.numerics.kernels.series import NEAR, log1p_excess, log_and_excess
from jax._src.typing import Array


@api.jit
def _gamma(a: Array, x: Array) -> Array:
  large = a >= stirling.LARGE
  mean = where(large, a, stirling.LARGE)
  at_mean = -(lax.log(mean) + LOG_2PI) / 2 - stirling.remainder(mean)
  centred = x > where(large, 2 * smallest(x) * mean, np.inf)  # Unless x / mean underflows.
  log, gap = lax.log(where(centred, x * (1 / mean), x)), x - mean
  far = (a - 1) * log + where(centred, at_mean - gap, -lax.lgamma(a) - x)
  near = jnp.abs(gap) < where(large, NEAR * mean, 0)
  return where(near, (log1p_excess(gap, mean) + at_mean) - log, far)


def _reciprocal(x: Array) -> Array:
  return quotient(lax.full_like(x, 1), x)


# The quotient rule would leave the rounding error of 1 / x - 1 / x in the curvature.
_gamma_slope = pointwise(lambda a, x: (a - 1 - x) / x, lambda _, a, x: _reciprocal(x),
                         lambda _, a, x: quotient(1 - a, x) * _reciprocal(x))

# (a - 1) log(x) - x - lgamma(a)
gamma_logpdf = pointwise(_gamma, lambda _, a, x: lax.log(x) - lax.digamma(a),
                         lambda _, a, x: _gamma_slope(a, x))


@api.jit
def beta_logpdf_at(a: Array, b: Array, x: Array, y: Array) -> Array:
  """(a - 1) log(x) + (b - 1) log(y) - betaln(a, b), where x + y = 1."""
  centred = (a >= stirling.LARGE) & (b >= stirling.LARGE)
  p, q = (where(centred, shape, stirling.LARGE) for shape in (a, b))
  n, shortfall = p + q, p * y - q * x
  log_x, excess_x = log_and_excess(where(centred, x * (n / p), x),
                                   where(centred, shortfall * (-1 / p), -y))
  log_y, excess_y = log_and_excess(where(centred, y * (n / q), y),
                                   where(centred, shortfall * (1 / q), -x))
  at_mean = ((lax.log(n) + lax.log((n / p) * (n / q)) - LOG_2PI) / 2
             + stirling.remainder(n) - stirling.remainder(p) - stirling.remainder(q))
  log_beta = stirling.log_beta(where(centred, 1, a), b)
  return where(centred, p * excess_x + q * excess_y - log_x - log_y + at_mean,
               (a - 1) * log_x + (b - 1) * log_y - log_beta)


def _beta(a: Array, b: Array, x: Array) -> Array:
  return beta_logpdf_at(a, b, x, 1 - x)


beta_logpdf = pointwise(
    _beta,
    lambda _, a, b, x: lax.log(x) - derivative(stirling.log_beta, 0)(a, b),
    lambda _, a, b, x: lax.log1p(-x) - derivative(stirling.log_beta, 1)(a, b),
    lambda _, a, b, x: quotient(a - 1, x) - quotient(b - 1, 1 - x))
