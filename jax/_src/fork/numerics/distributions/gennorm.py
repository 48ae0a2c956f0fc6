r"""The generalized normal distribution, with shape ``beta > 0``.

With :math:`z = (x - loc) / scale`, the density is
:math:`\beta \, e^{-|z|^\beta} / (2 \, \Gamma(1 / \beta) \, scale)`.
An infinite ``beta`` gives the uniform distribution on :math:`|z| < 1`.
"""

import math

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.constraints import positive
from jax._src.fork.numerics.distributions.support.continuous import from_lower_half, symmetric
from jax._src.fork.numerics.kernels import incomplete_gamma
from jax._src.fork.numerics.kernels.edges import vanishing_power
from jax._src.fork.numerics.kernels.elementary import (
  LOG_2,
  both_tails,
  epsilon,
  exp,
  exp_or_infinity,
  largest,
  log_odds,
)
from jax._src.fork.numerics.kernels.selection import at_most, where
from jax._src.typing import Array


def _finite(beta: Array) -> Array:
  return at_most(beta, epsilon(beta) ** -3)


def _log_peak(beta: Array) -> Array:
  return -lax.lgamma(1 + 1 / _finite(beta)) - LOG_2


def _log_power(z: Array, beta: Array) -> Array:
  return _finite(beta) * lax.log(where(z == 0, 1, jnp.abs(z)))


def _logpdf(z: Array, beta: Array) -> Array:
  size = jnp.abs(z)
  power = where(z == 0, vanishing_power(size, beta), lax.exp(_log_power(z, beta)))
  return _log_peak(beta) - power


def _logcdf(z: Array, beta: Array) -> Array:
  log_power = _log_power(z, beta)
  overflows = log_power > math.log(largest(z)) - 1
  log_power = where(overflows, 0, log_power)
  outer = incomplete_gamma.log_tails(1 / _finite(beta), exp(log_power), log_power)[1] - LOG_2
  near = where(z == 0, z, 0)
  return where(z == 0, lax.log1p(2 * lax.exp(_log_peak(beta)) * near) - LOG_2,
               both_tails(where(overflows, -np.inf, outer), z < 0)[0])


def _lower_quantile(p: Array, beta: Array) -> Array:
  outer = where(p == .5, .5, 2 * p)
  _, log_power = incomplete_gamma.inverse(log_odds(1 - outer, outer), 1 / _finite(beta))
  slope = lax.exp(-_log_peak(where(p == .5, beta, 1)))
  return where(p == .5, (p - .5) * slope, -exp_or_infinity(log_power / _finite(beta)))


GENNORM = symmetric(
    name="gennorm", shapes={"beta": positive._replace(stand_in=2.)},
    logpdf=_logpdf, overflows=lambda z, beta: _log_power(z, beta) > 10,
    logcdf=_logcdf, ppf=from_lower_half(_lower_quantile), integrated=True)
