r"""The geometric distribution: trials up to and including the first success.

With ``0 < p <= 1``, the mass at ``loc + k`` is :math:`(1 - p)^{k - 1} p`, for ``k >= 1``.
"""

from __future__ import annotations

import numpy as np
from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels.elementary import log1mexp
from jax._src.scipy.stats import nbinom
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

_GEOM = support.Discrete(
    name="geom", valid=lambda p: (p > 0) & (p <= 1), stand_in=(.5,),
    support=lambda p: (1., np.inf),
    collapse=lambda p: nbinom.collapse(lax.full_like(p, 1), p)._replace(point=1.),
    logpmf=lambda k, p: (k - 1) * lax.log1p(-p) + lax.log(p),
    log_tails=lambda k, p: (log1mexp(k * lax.log1p(-p)), k * lax.log1p(-p)))


@_GEOM.describe
def logpmf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _GEOM.evaluate("logpmf", k, p, loc)


@_GEOM.describe
def pmf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _GEOM.evaluate("pmf", k, p, loc)


@_GEOM.describe
def logcdf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _GEOM.evaluate("logcdf", k, p, loc)


@_GEOM.describe
def cdf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _GEOM.evaluate("cdf", k, p, loc)


@_GEOM.describe
def logsf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _GEOM.evaluate("logsf", k, p, loc)


@_GEOM.describe
def sf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _GEOM.evaluate("sf", k, p, loc)


@_GEOM.describe
def ppf(q: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _GEOM.evaluate("ppf", q, p, loc)


@_GEOM.describe
def isf(q: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _GEOM.evaluate("isf", q, p, loc)
