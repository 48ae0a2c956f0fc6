r"""The logistic distribution.

With :math:`z = (x - loc) / scale`, the density is :math:`e^{-z} / ((1 + e^{-z})^2 \, scale)`.
"""

from __future__ import annotations

from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels.selection import where
from jax._src.scipy import special
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def _logpdf(z: Array) -> Array:
  outward = where(z < 0, z, -z)
  return outward - 2 * lax.log1p(lax.exp(outward))


def _cdf(z: Array) -> Array:
  """Unlike that of `lax.logistic`, its slope does not round to 0 in the right tail."""
  odds = lax.exp(where(z < 0, z, -z))
  return where(z < 0, odds, 1) / (1 + odds)


def _logcdf(z: Array) -> Array:
  return where(z < 0, z, 0) - lax.log1p(lax.exp(where(z < 0, z, -z)))


_LOGISTIC = support.Continuous(
    name="logistic",
    logpdf=_logpdf,
    logcdf=_logcdf, logsf=support.mirror(_logcdf),
    cdf=_cdf, sf=support.mirror(_cdf),
    ppf=special.logit, isf=support.negated(special.logit))


@_LOGISTIC.describe
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LOGISTIC.evaluate("logpdf", x, loc, scale)


@_LOGISTIC.describe
def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LOGISTIC.evaluate("pdf", x, loc, scale)


@_LOGISTIC.describe
def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LOGISTIC.evaluate("logcdf", x, loc, scale)


@_LOGISTIC.describe
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LOGISTIC.evaluate("cdf", x, loc, scale)


@_LOGISTIC.describe
def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LOGISTIC.evaluate("logsf", x, loc, scale)


@_LOGISTIC.describe
def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LOGISTIC.evaluate("sf", x, loc, scale)


@_LOGISTIC.describe
def ppf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LOGISTIC.evaluate("ppf", x, loc, scale)


@_LOGISTIC.describe
def isf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LOGISTIC.evaluate("isf", x, loc, scale)
