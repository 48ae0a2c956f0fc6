"""Rotation vectors at and near zero.

The conversions are smooth there, but the angle, a norm, is not. So small rotations
use series in its square:

  jax.jacobian(lambda v: Rotation.from_rotvec(v).as_matrix())(jnp.zeros(3))
"""

import functools
import math

import numpy as np
from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.fork.numerics.kernels.selection import where
from jax._src.fork.numerics.kernels.series import by_precision, horner
from jax._src.numpy.util import promote_args_inexact
from jax._src.typing import Array

_SMALL = .01  # Of a squared length.


def _square(vector: Array) -> Array:
  return jnp.sum(vector * vector, axis=-1, keepdims=True)


def _by_row(degrees: bool | Array) -> bool | Array:
  return jnp.expand_dims(degrees, -1) if np.ndim(degrees) else degrees


def from_rotvec_with_series(stock: Formula) -> Formula:
  @api.jit
  def compiled(rotvec: Array, degrees: bool) -> Array:
    radians = where(_by_row(degrees), jnp.deg2rad(rotvec), rotvec)
    square = _square(radians)
    small = square < _SMALL
    sinc, cos = (horner(where(small, square, 0) / -4,
                        [1 / math.factorial(n) for n in range(odd, by_precision(square, 8, 12), 2)])
                 for odd in (1, 0))
    angle = lax.sqrt(where(small, 1, square))
    return jnp.concatenate([radians * where(small, sinc / 2, lax.sin(angle / 2) / angle),
                            where(small, cos, lax.cos(angle / 2))], axis=-1)

  return functools.wraps(stock)(lambda rotvec, degrees: compiled(jnp.asarray(rotvec), degrees))


def as_rotvec_with_series(stock: Formula) -> Formula:
  @api.jit
  @functools.wraps(stock)
  def as_rotvec(quat: Array, degrees: bool) -> Array:
    quat, = promote_args_inexact("as_rotvec", quat)
    vector, real = quat[..., :3], quat[..., 3:]
    square = _square(vector)
    small = (square < _SMALL * real * real) | (square == 0)
    # The vector is scaled by angle / sin(angle / 2), which is 2 asin(sine) / sine.
    sine_squared = where(small, square, 0) / where(small & (real != 0), square + real * real, 1)
    series = horner(sine_squared, [2 * math.comb(2 * k, k) / 4 ** k / (2 * k + 1)
                                   for k in range(by_precision(square, 5, 10))])
    angle = 2 * jnp.arctan2(lax.sqrt(where(small, 1, square)), jnp.abs(real))
    scale = where(small, series, angle / lax.sin(angle / 2))
    scale = where(_by_row(degrees), jnp.rad2deg(scale), scale)
    return vector * where(real < 0, -scale, scale)

  return as_rotvec


def magnitude_flat_at_zero(stock: Formula) -> Formula:
  """The angle has no derivative at zero. 0 is the subgradient that leaves it there."""
  @functools.wraps(stock)
  def magnitude(quat: Array) -> Array:
    quat, = promote_args_inexact("magnitude", jnp.asarray(quat))
    zero = _square(quat[..., :3]) == 0
    return where(zero[..., 0], 0, stock(where(zero, .5, quat)))

  return magnitude
