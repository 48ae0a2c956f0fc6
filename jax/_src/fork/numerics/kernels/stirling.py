"""Differences of log-gamma functions, which cancel if they are taken one by one."""

from jax._src import lax
from jax._src.fork.numerics.kernels.pointwise import quotient, with_value
from jax._src.fork.numerics.kernels.selection import where
from jax._src.fork.numerics.kernels.series import by_precision, horner, log_and_excess
from jax._src.typing import Array

LARGE = 10  # From here on, the series is exact to double precision.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_SERIES = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, start=1)]


def _terms(z: Array) -> list[float]:
  return _SERIES[:by_precision(z, 3, 8)]


def remainder(z: Array) -> Array:
  """lgamma(z) - (z - 1/2) log(z) + z - log(2 pi) / 2, for z >= LARGE."""
  w = 1 / z
  return w * horner(w * w, _terms(z))


def log_rising(z: Array, m: Array) -> Array:
  """lgamma(z + m) - lgamma(z), for z >= LARGE and m >= 0, accurate however small m is."""
  slight = m < 1e-4  # There the remainders cancel, and the midpoint rule is exact.
  w = 1 / (z + m / 2)
  slope = horner(w * w, [0, *((-2 * k - 1) * c for k, c in enumerate(_terms(z)))])
  change = where(slight, m * slope, remainder(z + m) - remainder(z))
  log_ratio, excess = log_and_excess(1 + m / z, m / z)
  return m * lax.log(z) + z * excess + (m - .5) * log_ratio + change


def log_rising_shifted(z: Array, m: Array) -> Array:
  """As `log_rising`, for any z > 0, if m is at most 1 or z."""
  small = z < LARGE
  low, step = where(small, z, 1), where(small, m, 0)
  # The product of 1 + m / (z + j) over j < LARGE, less 1, with j paired with LARGE - 1 - j.
  base, gain = low * (low + (LARGE - 1)), step * (2 * low + (LARGE - 1) + step)
  growth = quotient(gain, base)
  for j in range(1, LARGE // 2):
    growth += (1 + growth) * (gain / (base + j * (LARGE - 1 - j)))
  return log_rising(where(small, z + LARGE, z), m) - lax.log1p(growth)


def log_factorial(m: Array) -> Array:
  """lgamma(1 + m), where 1 + m would round away most of a small m."""
  slight = m < .5
  return where(slight, log_rising_shifted(lax.full_like(m, 1), where(slight, m, 0)),
               lax.lgamma(1 + m))


def log_beta(a: Array, b: Array) -> Array:
  """betaln for positive arguments, at a fraction of its cost."""
  small, large = where(a < b, a, b), where(a < b, b, a)
  result = lax.lgamma(small) - log_rising_shifted(large, small)
  return where(small == 1, with_value(-lax.log(large), result), result)
