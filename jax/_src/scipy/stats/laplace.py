r"""The Laplace distribution.

With :math:`z = (x - loc) / scale`, the density is :math:`e^{-|z|} / (2 \, scale)`.
"""

from __future__ import annotations

from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels.elementary import LOG_2
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def _outward(z: Array) -> Array:
  return where(z < 0, z, -z)


def _cdf(z: Array) -> Array:
  outer = lax.exp(_outward(z)) / 2
  return where(z < 0, outer, 1 - outer)


def _logcdf(z: Array) -> Array:
  return where(z < 0, z - LOG_2, lax.log1p(-lax.exp(_outward(z)) / 2))


_ppf = support.from_lower_half(lambda p: lax.log(2 * p))

_LAPLACE = support.Continuous(
    name="laplace",
    logpdf=lambda z: _outward(z) - LOG_2,
    logcdf=_logcdf, logsf=support.mirror(_logcdf), cdf=_cdf, sf=support.mirror(_cdf),
    ppf=_ppf, isf=support.negated(_ppf))


@_LAPLACE.describe
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LAPLACE.evaluate("logpdf", x, loc, scale)


@_LAPLACE.describe
def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LAPLACE.evaluate("pdf", x, loc, scale)


@_LAPLACE.describe
def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LAPLACE.evaluate("logcdf", x, loc, scale)


@_LAPLACE.describe
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LAPLACE.evaluate("cdf", x, loc, scale)


@_LAPLACE.describe
def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LAPLACE.evaluate("logsf", x, loc, scale)


@_LAPLACE.describe
def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LAPLACE.evaluate("sf", x, loc, scale)


@_LAPLACE.describe
def ppf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LAPLACE.evaluate("ppf", q, loc, scale)


@_LAPLACE.describe
def isf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _LAPLACE.evaluate("isf", q, loc, scale)
