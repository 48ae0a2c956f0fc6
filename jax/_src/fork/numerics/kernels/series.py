"""Power series, and the functions that need one where their plain formula cancels."""

import math
from collections.abc import Sequence

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array

NEAR = .25  # The reach of these series.


def by_precision(x: Array, single: int, double: int) -> int:
  """How many terms or nodes the dtype of `x` needs."""
  return double if x.dtype == np.float64 else single


def horner(x: Array, coefficients: Sequence[float]) -> Array:
  """The polynomial with these coefficients, lowest degree first."""
  return lax.polynomial(x, [lax.lax._const(x, c) for c in coefficients], unroll=len(coefficients))


def bessel_asymptote(order: int, terms: int) -> np.ndarray:
  """Coefficients of sqrt(x) exp(-x) I(order, x), as a series in 1 / x."""
  ratios = (((2 * k - 1) ** 2 - 4 * order ** 2) / (8 * k) for k in range(1, terms))
  return np.cumprod([1 / math.sqrt(2 * math.pi), *ratios])


def log_and_excess(u: Array, d: Array) -> tuple[Array, Array]:
  """log(u) and log(u) - d, where the caller knows d = u - 1 better than u tells it."""
  near, excess, log = jnp.abs(d) < NEAR, log1p_excess(d), lax.log(u)
  return where(near, d + excess, log), where(near, excess, log - d)


def log1p_excess(gap: Array, scale: Array | float = 1.) -> Array:
  """scale * (log(1 + d) - d), for d = gap / scale within NEAR. It is no NaN for any d >= -1."""
  s = gap / (scale + gap / 2)  # log(1 + d) = 2 atanh(s / 2)
  series = [1 / ((2 * k + 3) * 4 ** (k + 1)) for k in range(by_precision(gap, 4, 10))]
  return s * (scale * (s * s) * horner(s * s, series) - gap / 2)


def exp_excess(x: Array) -> Array:
  """exp(x) - 1 - x, for |x| up to a thousand."""
  series = horner(x, [0, 0, *(1 / math.factorial(k) for k in range(2, by_precision(x, 8, 14)))])
  return lax.select(lax.abs(x) < NEAR, series, lax.exp(x) - 1 - x)


def exprel(x: Array) -> Array:
  """(exp(x) - 1) / x, for x within NEAR."""
  return horner(x, [1 / math.factorial(k + 1) for k in range(by_precision(x, 8, 15))])
