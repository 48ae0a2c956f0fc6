r"""The Cauchy distribution.

With :math:`z = (x - loc) / scale`, the density is :math:`1 / (\pi (1 + z^2) \, scale)`.
"""

from __future__ import annotations

import math

from jax._src import lax, traceback_util
from jax._src import numpy as jnp
from jax._src.scipy.kernels.elementary import log1p_square, log_share
from jax._src.scipy.kernels.pointwise import quotient
from jax._src.scipy.stats import guard
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def _cdf(z: Array) -> Array:
  return jnp.arctan2(1, -z) / math.pi


def _logcdf(z: Array) -> Array:
  return log_share(_cdf(z), _cdf(-z))


def _lower_quantile(p: Array) -> Array:
  return -quotient(lax.cospi(p), lax.sinpi(p))


_CAUCHY = guard.Continuous(
    name="cauchy",
    logpdf=lambda z: -log1p_square(z) - math.log(math.pi),
    logcdf=_logcdf, logsf=guard.mirror(_logcdf), cdf=_cdf, sf=guard.mirror(_cdf),
    quantile=guard.from_lower_half(_lower_quantile))


@_CAUCHY.describe
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CAUCHY.evaluate("logpdf", x, loc, scale)


@_CAUCHY.describe
def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CAUCHY.evaluate("pdf", x, loc, scale)


@_CAUCHY.describe
def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CAUCHY.evaluate("logcdf", x, loc, scale)


@_CAUCHY.describe
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CAUCHY.evaluate("cdf", x, loc, scale)


@_CAUCHY.describe
def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CAUCHY.evaluate("logsf", x, loc, scale)


@_CAUCHY.describe
def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CAUCHY.evaluate("sf", x, loc, scale)


@_CAUCHY.describe
def ppf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CAUCHY.evaluate("ppf", q, loc, scale)


@_CAUCHY.describe
def isf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CAUCHY.evaluate("isf", q, loc, scale)
