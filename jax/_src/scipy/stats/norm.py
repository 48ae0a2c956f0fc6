r"""The normal distribution, with mean ``loc`` and standard deviation ``scale``.

With :math:`z = (x - loc) / scale`, the density is
:math:`e^{-z^2 / 2} / (\sqrt{2 \pi} \, scale)`.
"""

from __future__ import annotations

from jax._src import numpy as jnp
from jax._src import traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels.elementary import LOG_2PI
from jax._src.scipy import special
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

NORM = support.Continuous(
    name="norm", strong=("logcdf", "cdf", "logsf", "sf"),
    logpdf=lambda z: -z / 2 * z - LOG_2PI / 2,
    logcdf=special.log_ndtr, logsf=support.mirror(special.log_ndtr),
    cdf=special.ndtr, sf=support.mirror(special.ndtr),
    ppf=special.ndtri, isf=support.negated(special.ndtri))


@NORM.describe
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return NORM.evaluate("logpdf", x, loc, scale)


@NORM.describe
def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return NORM.evaluate("pdf", x, loc, scale)


@NORM.describe
def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return NORM.evaluate("logcdf", x, loc, scale)


@NORM.describe
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return NORM.evaluate("cdf", x, loc, scale)


@NORM.describe
def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return NORM.evaluate("logsf", x, loc, scale)


@NORM.describe
def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return NORM.evaluate("sf", x, loc, scale)


@NORM.describe
def ppf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return jnp.asarray(NORM.evaluate("ppf", q, loc, scale), float)


@NORM.describe
def isf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return jnp.asarray(NORM.evaluate("isf", q, loc, scale), float)
