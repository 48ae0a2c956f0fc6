"""Primitives that our formulas for `jax.scipy` and `jax.nn` use, written in terms of simpler ones.

A kernel that lowers on stock must lower on the fork, and each back end of Pallas lacks a few:

  def kernel(x, out):
    out[...] = jax.scipy.stats.pareto.cdf(x[...], 2.)  # Stock's has no expm1.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from jax._src import ad_util, core, lax
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function
from jax._src.lax import trig
from jax._src.typing import Array


def _expm1(x: Array, **_: Any) -> Array:
  return jnp.where(jnp.abs(x) < .5, lax.tanh(x / 2) * (lax.exp(x) + 1), lax.exp(x) - 1)


def _log1p(x: Array, **_: Any) -> Array:
  """The quotient undoes the rounding of 1 + x."""
  y = 1 + x
  return jnp.where(y == 1, x, lax.log(y) * jnp.where(x > 1, 1, x / (y - 1)))


def _sinpi(x: Array, **_: Any) -> Array:
  whole = lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
  sine = lax.sin(math.pi * (x - whole))
  return jnp.where(_is_odd(whole), -sine, sine)


def _cospi(x: Array, **_: Any) -> Array:
  even = 2 * lax.round(x / 2, lax.RoundingMethod.TO_NEAREST_EVEN)
  return _sinpi(.5 - jnp.abs(x - even))


def _is_odd(whole: Array) -> Array:
  return lax.floor(whole / 2) * 2 != whole


def _lgamma(x: Array) -> Array:
  """Stirling's series from 6 up, and the reflection formula below 0. It suits float32."""
  y = jnp.where(x < 0, 1 - x, x)
  low = jnp.minimum(y, 6)
  z = jnp.where(y < 6, y + 6, y)
  series = (z - .5) * (lax.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + (
      1 / 12 - (1 / 360 - 1 / (1260 * z * z)) / (z * z)) / z
  value = series - jnp.where(y < 6, lax.log(math.prod(low + k for k in range(6))), 0)
  reflected = math.log(math.pi) - lax.log(jnp.abs(_sinpi(x))) - value
  return jnp.where(jnp.abs(x) == np.inf, np.inf, jnp.where(x < 0, reflected, value))


def _round(x: Array, *, rounding_method: lax.RoundingMethod) -> Array:
  below = lax.floor(x)
  tie_goes_up = x > 0 if rounding_method == lax.RoundingMethod.AWAY_FROM_ZERO else _is_odd(below)
  return jnp.where((x - below > .5) | ((x - below == .5) & tie_goes_up), below + 1, below)


def _floor(x: Array) -> Array:
  nearest = lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
  return jnp.where(nearest > x, nearest - 1, nearest)


def _reduce_or(x: Array, *, axes: tuple[int, ...], **_: Any) -> Array:
  if x.dtype != np.bool_:
    raise NotImplementedError("This kernel can take reduce_or only of booleans. Compare with 0.")
  x = jnp.where(x, np.float32(1), np.float32(0))
  for axis in sorted(axes, reverse=True):  # Triton fails on several at once.
    x = lax.reduce_max(x, (axis,))
  return x > 0


# A back end must have one of floor and round for itself.
FORMULAS: dict[core.Primitive, Function] = {
    lax.expm1_p: _expm1,
    lax.log1p_p: _log1p,
    trig.sinpi_p: _sinpi,
    trig.cospi_p: _cospi,
    lax.lgamma_p: _lgamma,
    lax.round_p: _round,
    lax.floor_p: _floor,
    lax.ceil_p: lambda x: -_floor(-x),
    lax.is_finite_p: lambda x: jnp.abs(x) < np.inf,
    lax.reduce_or_p: _reduce_or,
    ad_util.add_jaxvals_p: lax.add,
    lax.polynomial_p: lax.lax.polynomial_lower,
    lax.lax.fmuladd_p: lambda x, y, z: x * y + z,
}
