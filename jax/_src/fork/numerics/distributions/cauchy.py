r"""The Cauchy distribution.

With :math:`z = (x - loc) / scale`, the density is :math:`1 / (\pi (1 + z^2) \, scale)`.
"""

import math

from jax._src import lax
from jax._src.fork.numerics.distributions.support.continuous import from_lower_half, symmetric
from jax._src.fork.numerics.kernels.elementary import log1p_square
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array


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


CAUCHY = symmetric(
    name="cauchy", logpdf=lambda z: -log1p_square(z) - math.log(math.pi),
    logcdf=_logcdf, cdf=_cdf, ppf=from_lower_half(lambda p: -lax.cospi(p) / lax.sinpi(p)))
