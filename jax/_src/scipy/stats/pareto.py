r"""The Pareto distribution, with shape ``b > 0``, on ``[loc + scale, inf)``.

With :math:`z = (x - loc) / scale`, the density is :math:`b / (z^{b + 1} \, scale)`.
"""

from __future__ import annotations

import numpy as np
from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels.elementary import log1mexp
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

_PARETO = support.Continuous(
    name="pareto", valid=lambda b: b > 0, stand_in=(1.,),
    support=lambda b: (1., np.inf), limit=lambda b: (b == np.inf, 1.), lower_edge=support.CLOSED,
    logpdf=lambda z, b: lax.log(b) - (b + 1) * lax.log(z),
    logcdf=lambda z, b: log1mexp(-b * lax.log(z)), logsf=lambda z, b: -b * lax.log(z),
    cdf=lambda z, b: -lax.expm1(-b * lax.log(z)), sf=lambda z, b: lax.exp(-b * lax.log(z)),
    ppf=lambda q, b: lax.exp(-lax.log1p(-q) / b), isf=lambda q, b: lax.exp(-lax.log(q) / b))


@_PARETO.describe
def logpdf(x: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _PARETO.evaluate("logpdf", x, b, loc, scale)


@_PARETO.describe
def pdf(x: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _PARETO.evaluate("pdf", x, b, loc, scale)


@_PARETO.describe
def logcdf(x: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _PARETO.evaluate("logcdf", x, b, loc, scale)


@_PARETO.describe
def cdf(x: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _PARETO.evaluate("cdf", x, b, loc, scale)


@_PARETO.describe
def logsf(x: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _PARETO.evaluate("logsf", x, b, loc, scale)


@_PARETO.describe
def sf(x: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _PARETO.evaluate("sf", x, b, loc, scale)


@_PARETO.describe
def ppf(q: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _PARETO.evaluate("ppf", q, b, loc, scale)


@_PARETO.describe
def isf(q: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _PARETO.evaluate("isf", q, b, loc, scale)
