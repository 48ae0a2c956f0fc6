r"""The logistic distribution.

With :math:`z = (x - loc) / scale`, the density is :math:`e^{-z} / ((1 + e^{-z})^2 \, scale)`.
"""

from jax._src import lax
from jax._src.fork.numerics.distributions.support.continuous import symmetric
from jax._src.fork.numerics.kernels.selection import where
from jax._src.scipy import special
from jax._src.typing import Array


def _logpdf(z: Array) -> Array:
  outward = where(z < 0, z, -z)
  return outward - 2 * lax.log1p(lax.exp(outward))


def _cdf(z: Array) -> Array:
  """Unlike that of `lax.logistic`, its slope does not round to 0 in the right tail."""
  odds = lax.exp(where(z < 0, z, -z))
  return where(z < 0, odds, 1) / (1 + odds)


def _logcdf(z: Array) -> Array:
  return where(z < 0, z, 0) - lax.log1p(lax.exp(where(z < 0, z, -z)))


LOGISTIC = symmetric(name="logistic", logpdf=_logpdf, logcdf=_logcdf, cdf=_cdf, ppf=special.logit)
