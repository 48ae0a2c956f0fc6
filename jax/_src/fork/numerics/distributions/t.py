r"""Student's t distribution, with ``df > 0`` degrees of freedom.

With :math:`z = (x - loc) / scale`, the density is
:math:`(1 + z^2 / df)^{-(df + 1) / 2} / (\sqrt{df} \, B(df / 2, 1 / 2) \, scale)`.
An infinite ``df`` gives the normal distribution.
"""

from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.norm import NORM
from jax._src.fork.numerics.distributions.support.constraints import positive
from jax._src.fork.numerics.distributions.support.continuous import from_lower_half, symmetric
from jax._src.fork.numerics.distributions.support.methods import Density
from jax._src.fork.numerics.kernels import incomplete_beta, stirling
from jax._src.fork.numerics.kernels.elementary import (
  LOG_2,
  both_tails,
  epsilon,
  exp_or_infinity,
  log1p_square,
  log_odds,
)
from jax._src.fork.numerics.kernels.pointwise import pointwise, quotient
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array


def _split(df: Array) -> tuple[Array, Array]:
  """Where the distribution is the normal one, and a `df` that is safe for the rest."""
  normal = df > epsilon(df) ** -3
  return normal, where(normal, 1, df)


def _log_peak(df: Array) -> Array:
  return -stirling.log_beta(df / 2, lax.full_like(df, .5)) - lax.log(df) / 2


def _is_central(z: Array, df: Array) -> Array:
  """Where z ** 2 is too blunt a variable, and a cubic in z is exact."""
  return z * z * (1 + 1 / df) < epsilon(z) ** .5


def _logpdf(z: Array, df: Array) -> Array:
  normal, df = _split(df)
  heavy = pointwise(_log_peak)(df) - (df + 1) / 2 * log1p_square(z * lax.rsqrt(df))
  return where(normal, NORM.logpdf(z), heavy)


def _logcdf(z: Array, df: Array) -> Array:
  normal, df = _split(df)
  central = _is_central(z, df)
  near, size = where(central, z, 0), where(central, 1, jnp.abs(z))
  from_median = 2 * lax.exp(_log_peak(df)) * near * (1 - (1 + 1 / df) / 6 * near * near)

  far = size * size > df
  ratio = quotient(where(far, lax.sqrt(df), size), where(far, size, lax.sqrt(df)))
  log_ratio = where(far, 1, -1) * (lax.log(df) - 2 * lax.log(size))
  point = incomplete_beta.Split.from_odds(ratio * ratio, log_ratio, far)
  outer = incomplete_beta.log_tails(df / 2, lax.full_like(df, .5), point)[0] - LOG_2
  heavy = where(central, lax.log1p(from_median) - LOG_2, both_tails(outer, z < 0)[0])
  return where(normal, NORM.logcdf(z), heavy)


def _lower_quantile(p: Array, df: Array) -> Array:
  normal, df = _split(df)
  linear = (p - .5) * lax.exp(-_log_peak(df))
  central = _is_central(linear, df)
  near, outer = where(central, linear, 0), where(central, .5, 2 * p)
  point = incomplete_beta.inverse(log_odds(outer, 1 - outer), df / 2, lax.full_like(df, .5))
  heavy = where(central, near * (1 + (1 + 1 / df) / 6 * near * near),
                -exp_or_infinity((lax.log(df) + point.log_y - point.log_x) / 2))
  return where(normal, NORM.ppf(p), heavy)


T = symmetric(
    name="t", shapes={"df": positive},
    logpdf=_logpdf, logcdf=_logcdf, ppf=from_lower_half(_lower_quantile),
    integrated=True, strongly_typed=(Density,))
