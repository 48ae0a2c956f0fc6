r"""The Gumbel distribution of maxima, which is skewed to the right.

With :math:`z = (x - loc) / scale`, the density is :math:`\exp(-z - e^{-z}) / scale`.
"""

from jax._src import lax
from jax._src.fork.numerics.distributions.support.continuous import Continuous
from jax._src.fork.numerics.kernels.selection import at_most, where
from jax._src.fork.numerics.kernels.series import horner
from jax._src.typing import Array

_DEPTH = 10.  # Below -_DEPTH, the density and the lower tail have underflowed.


def _rate(z: Array) -> Array:
  return lax.exp(at_most(-z, _DEPTH))


def _logsf(z: Array) -> Array:
  rate = _rate(z)
  far = rate < .1  # There the rate may underflow: expand log((1 - exp(-t)) / t).
  series = horner(rate * rate, [0, 1 / 24, -1 / 2880, 1 / 181440, -1 / 9676800]) - rate / 2
  return where(far, series - z, lax.log1p(-lax.exp(-where(far, 1, rate))))


GUMBEL_R = Continuous(
    name="gumbel_r",
    logpdf=lambda z: -z - lax.exp(-z), overflows=lambda z: z < -_DEPTH,
    logcdf=lambda z: -lax.exp(-z), logsf=_logsf,
    cdf=lambda z: lax.exp(-_rate(z)), sf=lambda z: -lax.expm1(-_rate(z)),
    ppf=lambda q: -lax.log(-lax.log(q)), isf=lambda q: -lax.log(-lax.log1p(-q)))
