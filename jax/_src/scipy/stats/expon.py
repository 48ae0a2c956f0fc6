r"""The exponential distribution, on ``[loc, inf)``.

With :math:`z = (x - loc) / scale`, the density is :math:`e^{-z} / scale`.
"""

from __future__ import annotations

import numpy as np
from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels.elementary import log1mexp
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

_EXPON = support.Continuous(
    name="expon", support=lambda: (0., np.inf), lower_edge=support.CLOSED,
    logpdf=lambda z: -z,
    logcdf=lambda z: log1mexp(-z), logsf=lambda z: -z,
    cdf=lambda z: -lax.expm1(-z), sf=lambda z: lax.exp(-z),
    ppf=lambda q: -lax.log1p(-q), isf=lambda q: -lax.log(q))


@_EXPON.describe
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _EXPON.evaluate("logpdf", x, loc, scale)


@_EXPON.describe
def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _EXPON.evaluate("pdf", x, loc, scale)


@_EXPON.describe
def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _EXPON.evaluate("logcdf", x, loc, scale)


@_EXPON.describe
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _EXPON.evaluate("cdf", x, loc, scale)


@_EXPON.describe
def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _EXPON.evaluate("logsf", x, loc, scale)


@_EXPON.describe
def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _EXPON.evaluate("sf", x, loc, scale)


@_EXPON.describe
def ppf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _EXPON.evaluate("ppf", q, loc, scale)


@_EXPON.describe
def isf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _EXPON.evaluate("isf", q, loc, scale)
