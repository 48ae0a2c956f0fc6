r"""The chi-square distribution, with ``df > 0`` degrees of freedom, on ``[loc, inf)``.

It is the gamma distribution with shape ``df / 2`` and twice the scale.
"""

from __future__ import annotations

from jax._src import traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.scipy.stats import gamma
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


class _ChiSquare(support.Distribution):
  def differentiable(self, method: str, guarded: Formula) -> Formula:
    return gamma.GAMMA.differentiable(method, guarded)

  def guarded(self, method: str, *args: Array) -> Array:
    x, df, loc, scale = args
    return gamma.GAMMA.guarded(method, x, df / 2, loc, 2 * scale)


_CHI2 = _ChiSquare(name="chi2")


@_CHI2.describe
def logpdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CHI2.evaluate("logpdf", x, df, loc, scale)


@_CHI2.describe
def pdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CHI2.evaluate("pdf", x, df, loc, scale)


@_CHI2.describe
def logcdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CHI2.evaluate("logcdf", x, df, loc, scale)


@_CHI2.describe
def cdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CHI2.evaluate("cdf", x, df, loc, scale)


@_CHI2.describe
def logsf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CHI2.evaluate("logsf", x, df, loc, scale)


@_CHI2.describe
def sf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CHI2.evaluate("sf", x, df, loc, scale)


@_CHI2.describe
def ppf(q: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CHI2.evaluate("ppf", q, df, loc, scale)


@_CHI2.describe
def isf(q: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _CHI2.evaluate("isf", q, df, loc, scale)
