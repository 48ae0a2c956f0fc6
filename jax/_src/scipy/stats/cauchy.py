r"""The Cauchy distribution.

With :math:`z = (x - loc) / scale`, the density is :math:`1 / (\pi (1 + z^2) \, scale)`.
"""

from __future__ import annotations

import math

from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels.elementary import log1p_square
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def _outer(z: Array) -> Array:
  """The mass beyond z, on its own side."""
  size = where(z < 0, -z, z)
  far = size > 1
  # The slope of a plain 1 / size would underflow long before that of the logarithm.
  unit = 1 / lax.stop_gradient(where(far, size, 1))
  angle = lax.lax.atan(where(far, unit, size) / where(far, size * unit, 1))
  return where(far, angle, math.pi / 2 - angle) / math.pi


def _cdf(z: Array) -> Array:
  outer = _outer(z)
  return where(z < 0, outer, 1 - outer)


def _logcdf(z: Array) -> Array:
  outer = _outer(z)
  cdf = where(z < 0, outer, 1 - outer)
  # What 1 - outer has rounded away. Adding it costs far less than a log1p.
  return lax.log(cdf) + lax.stop_gradient(where(z < 0, 0, (1 - cdf) - outer))


_ppf = support.from_lower_half(lambda p: -lax.cospi(p) / lax.sinpi(p))

_CAUCHY = support.Continuous(
    name="cauchy",
    logpdf=lambda z: -log1p_square(z) - math.log(math.pi),
    logcdf=_logcdf, logsf=support.mirror(_logcdf), cdf=_cdf, sf=support.mirror(_cdf),
    ppf=_ppf, isf=support.negated(_ppf))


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
