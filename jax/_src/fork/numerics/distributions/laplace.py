r"""The Laplace distribution.

With :math:`z = (x - loc) / scale`, the density is :math:`e^{-|z|} / (2 \, scale)`.
"""

from jax._src import lax
from jax._src.fork.numerics.distributions.support.continuous import from_lower_half, symmetric
from jax._src.fork.numerics.kernels.elementary import LOG_2
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array


def _outward(z: Array) -> Array:
  return where(z < 0, z, -z)


def _cdf(z: Array) -> Array:
  outer = lax.exp(_outward(z)) / 2
  return where(z < 0, outer, 1 - outer)


def _logcdf(z: Array) -> Array:
  return where(z < 0, z - LOG_2, lax.log1p(-lax.exp(_outward(z)) / 2))


LAPLACE = symmetric(
    name="laplace", logpdf=lambda z: _outward(z) - LOG_2,
    logcdf=_logcdf, cdf=_cdf, ppf=from_lower_half(lambda p: lax.log(2 * p)))
