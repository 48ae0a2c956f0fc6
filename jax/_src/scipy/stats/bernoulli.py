"""The Bernoulli distribution: ``loc + 1`` with probability ``p``, else ``loc``."""

from __future__ import annotations

from jax._src import lax, traceback_util
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions import support
from jax._src.fork.numerics.kernels.pointwise import pointwise, quotient
from jax._src.fork.numerics.kernels.selection import where
from jax._src.scipy.stats import binom
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

_logpmf = pointwise(lambda k, p: k * lax.log(p) + (1 - k) * lax.log1p(-p),
                    None, lambda _, k, p: quotient(k, p) - quotient(1 - k, 1 - p))

_BERNOULLI = support.Discrete(
    name="bernoulli", valid=lambda p: (p >= 0) & (p <= 1), stand_in=(.5,),
    support=lambda p: (0., 1.),
    collapse=lambda p: binom.collapse(lax.full_like(p, 1), p),
    logpmf=_logpmf, log_tails=lambda k, p: (lax.log1p(-p), lax.log(p)),
    pmf=lambda k, p: where(k == 1, p, 1 - p), cdf=lambda k, p: 1 - p, sf=lambda k, p: p)


@_BERNOULLI.describe
def logpmf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BERNOULLI.evaluate("logpmf", k, p, loc)


@_BERNOULLI.describe
def pmf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BERNOULLI.evaluate("pmf", k, p, loc)


@_BERNOULLI.describe
def logcdf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BERNOULLI.evaluate("logcdf", k, p, loc)


@_BERNOULLI.describe
def cdf(k: ArrayLike, p: ArrayLike) -> Array:
  return _BERNOULLI.evaluate("cdf", k, p, 0)


@_BERNOULLI.describe
def logsf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BERNOULLI.evaluate("logsf", k, p, loc)


@_BERNOULLI.describe
def sf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BERNOULLI.evaluate("sf", k, p, loc)


@_BERNOULLI.describe
def ppf(q: ArrayLike, p: ArrayLike) -> Array:
  # At q = 0 SciPy gives -1, which would break a sampler that inverts uniform draws.
  return jnp.maximum(_BERNOULLI.evaluate("ppf", q, p, 0), 0)


@_BERNOULLI.describe
def isf(q: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
  return _BERNOULLI.evaluate("isf", q, p, loc)
