"""The uniform distribution, on ``[loc, loc + scale]``."""

from __future__ import annotations

from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

_UNIFORM = support.Continuous(
    name="uniform", support=lambda: (0., 1.), lower_edge=support.CLOSED, upper_edge=support.CLOSED,
    logpdf=lambda z: lax.full_like(z, 0),
    logcdf=lax.log, logsf=lambda z: lax.log1p(-z), cdf=lambda z: z, sf=lambda z: 1 - z,
    ppf=lambda q: q, isf=lambda q: 1 - q)


@_UNIFORM.describe
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _UNIFORM.evaluate("logpdf", x, loc, scale)


@_UNIFORM.describe
def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _UNIFORM.evaluate("pdf", x, loc, scale)


@_UNIFORM.describe
def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _UNIFORM.evaluate("logcdf", x, loc, scale)


@_UNIFORM.describe
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _UNIFORM.evaluate("cdf", x, loc, scale)


@_UNIFORM.describe
def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _UNIFORM.evaluate("logsf", x, loc, scale)


@_UNIFORM.describe
def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _UNIFORM.evaluate("sf", x, loc, scale)


@_UNIFORM.describe
def ppf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _UNIFORM.evaluate("ppf", q, loc, scale)


@_UNIFORM.describe
def isf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return _UNIFORM.evaluate("isf", q, loc, scale)
