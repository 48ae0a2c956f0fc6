r"""The Gumbel distribution of maxima, which is skewed to the right.

With :math:`z = (x - loc) / scale`, the density is :math:`\exp(-z - e^{-z}) / scale`.
"""

from __future__ import annotations

from jax._src import lax, traceback_util
from jax._src import numpy as jnp
from jax._src.scipy.kernels.elementary import horner, log1mexp, log_share
from jax._src.scipy.stats import guard
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def _logsf(z: Array) -> Array:
  rate = lax.exp(-z)
  far = rate < .1  # There the rate may underflow: expand log((1 - exp(-t)) / t).
  t = jnp.where(far, rate, 0)
  series = horner(t * t, [0, 1 / 24, -1 / 2880, 1 / 181440, -1 / 9676800]) - t / 2
  return jnp.where(far, series - z, log1mexp(-jnp.where(far, 1, rate)))


GUMBEL_R = guard.Continuous(
    name="gumbel_r",
    logpdf=lambda z: -z - lax.exp(-z),
    logcdf=lambda z: -lax.exp(-z), logsf=_logsf,
    quantile=lambda below, above: -lax.log(-log_share(below, above)))


@GUMBEL_R.describe
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GUMBEL_R.evaluate("logpdf", x, loc, scale)


@GUMBEL_R.describe
def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GUMBEL_R.evaluate("pdf", x, loc, scale)


@GUMBEL_R.describe
def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GUMBEL_R.evaluate("logcdf", x, loc, scale)


@GUMBEL_R.describe
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GUMBEL_R.evaluate("cdf", x, loc, scale)


@GUMBEL_R.describe
def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GUMBEL_R.evaluate("logsf", x, loc, scale)


@GUMBEL_R.describe
def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GUMBEL_R.evaluate("sf", x, loc, scale)


@GUMBEL_R.describe
def ppf(p: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GUMBEL_R.evaluate("ppf", p, loc, scale)


@GUMBEL_R.describe
def isf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GUMBEL_R.evaluate("isf", q, loc, scale)
