r"""The chi-square distribution, with ``df > 0`` degrees of freedom, on ``[loc, inf)``.

It is the gamma distribution with shape ``df / 2`` and twice the scale.
"""

from __future__ import annotations

from jax._src import numpy as jnp
from jax._src import traceback_util
from jax._src.scipy.kernels.elementary import LOG_2
from jax._src.scipy.stats import gamma, guard
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

_GAMMA = gamma.GAMMA


def _edge(d: Array, df: Array) -> tuple[Array, Array]:
  return df / 2 - 1, -jnp.where(df == 6, 4, df / 2) * LOG_2 - d / 2


_CHI2 = guard.Continuous(
    name="chi2", valid=_GAMMA.valid, support=_GAMMA.support, limit=_GAMMA.limit,
    stand_in=(2.,), lower_edge=_edge,
    logpdf=lambda z, df: _GAMMA.logpdf(z / 2, df / 2) - LOG_2,
    logcdf=lambda z, df: _GAMMA.logcdf(z / 2, df / 2),
    logsf=lambda z, df: _GAMMA.logsf(z / 2, df / 2),
    quantile=lambda below, above, df: 2 * _GAMMA.quantile(below, above, df / 2))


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
