r"""The Gumbel distribution of minima, which is skewed to the left.

With :math:`z = (x - loc) / scale`, the density is :math:`\exp(z - e^z) / scale`.
"""

from __future__ import annotations

from typing import Any

from jax._src import traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.scipy.stats import gumbel_r
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

_MAXIMA: Any = gumbel_r.GUMBEL_R
_GUMBEL_L = support.Continuous(
    name="gumbel_l",
    logpdf=support.mirror(_MAXIMA.logpdf), overflows=support.mirror(_MAXIMA.overflows),
    logcdf=support.mirror(_MAXIMA.logsf), logsf=support.mirror(_MAXIMA.logcdf),
    cdf=support.mirror(_MAXIMA.sf), sf=support.mirror(_MAXIMA.cdf),
    ppf=support.negated(_MAXIMA.isf), isf=support.negated(_MAXIMA.ppf))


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
