"""Differences of log-gamma functions, which cancel if they are taken one by one."""

from __future__ import annotations

from jax._src import lax
from jax._src import numpy as jnp
from jax._src.scipy.kernels.elementary import by_precision, horner, log_and_excess
from jax._src.scipy.kernels.pointwise import with_value
from jax._src.typing import Array

LARGE = 10  # From here on, the series is exact to double precision.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_SERIES = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, start=1)]


def remainder(z: Array) -> Array:
  """lgamma(z) - (z - 1/2) log(z) + z - log(2 pi) / 2, for z >= LARGE."""
  w = 1 / z
  return w * horner(w * w, _SERIES[:by_precision(z, 3, 8)])


def log_rising(z: Array, m: Array) -> Array:
  """lgamma(z + m) - lgamma(z), for z >= LARGE and m >= 0, accurate however small m is."""
  w, v = 1 / z, 1 / (z + m)
  # The divided difference of the remainder's series between v and w.
  at_w = difference = jnp.zeros_like(v)
  for c in [c for odd in reversed(_SERIES[:by_precision(z, 3, 8)]) for c in (odd, 0.)]:
    at_w, difference = at_w * w + c, difference * v + at_w
  log_ratio, excess = log_and_excess(1 + m * w, m * w)
  return m * lax.log(z) + z * excess + (m - .5) * log_ratio - m * w * v * difference


def log_rising_shifted(z: Array, m: Array) -> Array:
  """As `log_rising`, for any z > 0, if m is at most 1 or z."""
  growth = m / z  # The product of 1 + m / (z + j), less 1.
  for j in range(1, LARGE):
    growth += (1 + growth) * (m / (z + j))
  return log_rising(z + LARGE, m) - lax.log1p(growth)


def log_beta(a: Array, b: Array) -> Array:
  """betaln for positive arguments, at a fifth of its cost."""
  small, large = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
  result = lax.lgamma(small) - log_rising_shifted(large, small)
  return jnp.where(small == 1, with_value(-lax.log(large), result), result)
