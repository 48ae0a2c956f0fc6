r"""The binomial distribution: successes in ``n >= 0`` trials of probability ``p``.

The mass at ``loc + k`` is :math:`\binom{n}{k} p^k (1 - p)^{n - k}`. Unlike SciPy's, the
formulas extend to a fractional ``n``, and are differentiable in it.
"""

from __future__ import annotations

import numpy as np
from jax._src import lax, traceback_util
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels import incomplete_beta
from jax._src.fork.numerics.kernels.densities import beta_logpdf
from jax._src.fork.numerics.kernels.pointwise import with_value
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def collapse(n: Array, p: Array) -> support.Collapse:
  d = where(p == 1, 1 - p, where(p == 0, p, 0))
  return support.Collapse((p == 0) | (p == 1), where(p == 1, lax.ceil(n), 0), p == 0, d,
                        -n * (d + lax.square(d) / 2), n * d * ((n - 1) * d) / 2)


def _logpmf(k: Array, n: Array, p: Array) -> Array:
  result = beta_logpdf(k + 1, n - k + 1, p) - lax.log1p(n)
  # At the ends the coefficient is 1, and its rounding would swamp a tiny answer.
  at_end = n * where(k == 0, lax.log1p(-p), lax.log(p))
  return with_value(where((k == 0) | (k == n), at_end, result), result)


def _log_tails(k: Array, n: Array, p: Array) -> tuple[Array, Array]:
  upper, lower = incomplete_beta.log_tails(k + 1, n - k, incomplete_beta.Split.at(p))
  return lower, upper


_BINOM = support.Discrete(
    name="binom", valid=lambda n, p: (n >= 0) & (n < np.inf) & (p >= 0) & (p <= 1),
    support=lambda n, p: (0., lax.ceil(n)), stand_in=(1., .5), collapse=collapse,
    logpmf=_logpmf, log_tails=_log_tails)


@_BINOM.describe
def logpmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BINOM.evaluate("logpmf", k, n, p, loc)


@_BINOM.describe
def pmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BINOM.evaluate("pmf", k, n, p, loc)


@_BINOM.describe
def logcdf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BINOM.evaluate("logcdf", k, n, p, loc)


@_BINOM.describe
def cdf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BINOM.evaluate("cdf", k, n, p, loc)


@_BINOM.describe
def logsf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BINOM.evaluate("logsf", k, n, p, loc)


@_BINOM.describe
def sf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BINOM.evaluate("sf", k, n, p, loc)


@_BINOM.describe
def ppf(q: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BINOM.evaluate("ppf", q, n, p, loc)


@_BINOM.describe
def isf(q: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BINOM.evaluate("isf", q, n, p, loc)
