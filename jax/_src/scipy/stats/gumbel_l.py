r"""The Gumbel distribution of minima, which is skewed to the left.

With :math:`z = (x - loc) / scale`, the density is :math:`\exp(z - e^z) / scale`.
"""

from __future__ import annotations

from typing import Any

from jax._src import traceback_util
from jax._src.scipy.stats import guard, gumbel_r
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

_MAXIMA: Any = gumbel_r.GUMBEL_R
_GUMBEL_L = guard.Continuous(
    name="gumbel_l",
    logpdf=guard.mirror(_MAXIMA.logpdf), overflows=guard.mirror(_MAXIMA.overflows),
    logcdf=guard.mirror(_MAXIMA.logsf), logsf=guard.mirror(_MAXIMA.logcdf),
    cdf=guard.mirror(_MAXIMA.sf), sf=guard.mirror(_MAXIMA.cdf),
    ppf=guard.negated(_MAXIMA.isf), isf=guard.negated(_MAXIMA.ppf))


@_GUMBEL_L.describe
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _GUMBEL_L.evaluate("logpdf", x, loc, scale)


@_GUMBEL_L.describe
def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _GUMBEL_L.evaluate("pdf", x, loc, scale)


@_GUMBEL_L.describe
def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _GUMBEL_L.evaluate("logcdf", x, loc, scale)


@_GUMBEL_L.describe
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _GUMBEL_L.evaluate("cdf", x, loc, scale)


@_GUMBEL_L.describe
def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _GUMBEL_L.evaluate("logsf", x, loc, scale)


@_GUMBEL_L.describe
def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _GUMBEL_L.evaluate("sf", x, loc, scale)


@_GUMBEL_L.describe
def ppf(p: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _GUMBEL_L.evaluate("ppf", p, loc, scale)


@_GUMBEL_L.describe
def isf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _GUMBEL_L.evaluate("isf", q, loc, scale)
