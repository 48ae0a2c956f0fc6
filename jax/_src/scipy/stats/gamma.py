r"""The gamma distribution, with shape ``a > 0``, on ``[loc, inf)``.

With :math:`z = (x - loc) / scale`, the density is
:math:`z^{a - 1} e^{-z} / (\Gamma(a) \, scale)`.
"""

from __future__ import annotations

import numpy as np
from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels import incomplete_gamma
from jax._src.fork.numerics.kernels.densities import gamma_logpdf
from jax._src.fork.numerics.kernels.elementary import LOG_2, logit
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

GAMMA = support.Continuous(
    name="gamma", valid=lambda a: a > 0, stand_in=(1.,),
    support=lambda a: (0., np.inf), limit=lambda a: (a == np.inf, np.inf),
    lower_edge=lambda d, a: (a - 1, where(a == 3, -LOG_2, 0) - d),
    logpdf=lambda z, a: gamma_logpdf(a, z),
    logcdf=lambda z, a: incomplete_gamma.log_tails(a, z, lax.log(z))[0],
    logsf=lambda z, a: incomplete_gamma.log_tails(a, z, lax.log(z))[1],
    ppf=lambda q, a: incomplete_gamma.inverse(logit(q), a)[0],
    isf=lambda q, a: incomplete_gamma.inverse(-logit(q), a)[0], integrated=True)


@GAMMA.describe
def logpdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GAMMA.evaluate("logpdf", x, a, loc, scale)


@GAMMA.describe
def pdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GAMMA.evaluate("pdf", x, a, loc, scale)


@GAMMA.describe
def logcdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GAMMA.evaluate("logcdf", x, a, loc, scale)


@GAMMA.describe
def cdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GAMMA.evaluate("cdf", x, a, loc, scale)


@GAMMA.describe
def logsf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GAMMA.evaluate("logsf", x, a, loc, scale)


@GAMMA.describe
def sf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GAMMA.evaluate("sf", x, a, loc, scale)


@GAMMA.describe
def ppf(q: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GAMMA.evaluate("ppf", q, a, loc, scale)


@GAMMA.describe
def isf(q: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  return GAMMA.evaluate("isf", q, a, loc, scale)
