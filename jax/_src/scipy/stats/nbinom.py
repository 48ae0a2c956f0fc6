r"""The negative binomial distribution: failures before success number ``n > 0``.

With ``0 < p <= 1``, the mass at ``loc + k`` is :math:`\binom{k + n - 1}{k} p^n (1 - p)^k`.
"""

from __future__ import annotations

import numpy as np
from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels import incomplete_beta
from jax._src.fork.numerics.kernels.densities import beta_logpdf
from jax._src.fork.numerics.kernels.pointwise import pointwise, quotient
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def collapse(n: Array, p: Array) -> support.Collapse:
  d = where(p == 1, 1 - p, 0)
  return support.Collapse(p == 1, 0., True, d,
                        -n * (d + lax.square(d) / 2), n * d * ((n + 1) * d) / 2)


def _log_mass(k: Array, n: Array, p: Array) -> Array:
  result = beta_logpdf(n, k + 1, p) + lax.log(p) - lax.log(n + k)
  return where(k == 0, n * lax.log(p), result)


# Through the beta density, the slope in p would be (n - 1) / p + 1 / p, which cancels at a small n.
_logpmf = pointwise(_log_mass, None, None, lambda _, k, n, p: quotient(n, p) - quotient(k, 1 - p))


def _log_tails(k: Array, n: Array, p: Array) -> tuple[Array, Array]:
  return incomplete_beta.log_tails(n, k + 1, incomplete_beta.Split.at(p))


_NBINOM = support.Discrete(
    name="nbinom", valid=lambda n, p: (n > 0) & (n < np.inf) & (p > 0) & (p <= 1),
    support=lambda n, p: (0., np.inf), stand_in=(1., .5), collapse=collapse,
    logpmf=_logpmf, log_tails=_log_tails, strong=("logpmf", "pmf"))


@_NBINOM.describe
def logpmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _NBINOM.evaluate("logpmf", k, n, p, loc)


@_NBINOM.describe
def pmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _NBINOM.evaluate("pmf", k, n, p, loc)


@_NBINOM.describe
def logcdf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _NBINOM.evaluate("logcdf", k, n, p, loc)


@_NBINOM.describe
def cdf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _NBINOM.evaluate("cdf", k, n, p, loc)


@_NBINOM.describe
def logsf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _NBINOM.evaluate("logsf", k, n, p, loc)


@_NBINOM.describe
def sf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _NBINOM.evaluate("sf", k, n, p, loc)


@_NBINOM.describe
def ppf(q: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _NBINOM.evaluate("ppf", q, n, p, loc)


@_NBINOM.describe
def isf(q: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _NBINOM.evaluate("isf", q, n, p, loc)
