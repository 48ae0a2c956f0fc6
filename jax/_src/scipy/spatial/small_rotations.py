"""Rotation vectors at and near zero.

The conversions are smooth there, but the angle, a norm, is not. So small rotations
use series in its square:

  jax.jacobian(lambda v: Rotation.from_rotvec(v).as_matrix())(jnp.zeros(3))
"""

from __future__ import annotations

import functools
import math

import numpy as np
from jax._src import api, traceback_util
from jax._src import numpy as jnp
from jax._src.numpy.util import promote_args_inexact
from jax._src.scipy.kernels.elementary import horner
from jax._src.scipy.kernels.pointwise import Formula
from jax._src.typing import Array

traceback_util.register_exclusion(__file__)

_SMALL = .01  # Of a squared length.


def _square(vector: Array) -> Array:
  return jnp.sum(vector * vector, axis=-1, keepdims=True)


def _by_row(degrees: bool | Array) -> bool | Array:
  return jnp.expand_dims(degrees, -1) if np.ndim(degrees) else degrees


def guard_from_rotvec(stock: Formula) -> Formula:
  @api.jit
  def compiled(rotvec: Array, degrees: bool) -> Array:
    radians = jnp.where(_by_row(degrees), jnp.deg2rad(rotvec), rotvec)
    small = _square(radians) < _SMALL
    half = jnp.where(small, radians, 0) / 2
    sinc, cos = (horner(-_square(half), [1 / math.factorial(n) for n in range(odd, 12, 2)])
                 for odd in (1, 0))
    return jnp.where(small, jnp.concatenate([sinc * half, cos], axis=-1),
                     stock(jnp.where(small, 1, radians), False))

  return functools.wraps(stock)(lambda rotvec, degrees: compiled(jnp.asarray(rotvec), degrees))


def guard_as_rotvec(stock: Formula) -> Formula:
  @api.jit
  @functools.wraps(stock)
  def as_rotvec(quat: Array, degrees: bool) -> Array:
    small = _square(quat[..., :3]) < _SMALL * _square(quat[..., 3:])
    tangent = jnp.where(small, quat[..., :3], 0) / jnp.where(small, quat[..., 3:], 1)
    series = tangent * horner(-_square(tangent), [2 / (2 * k + 1) for k in range(10)])
    series = jnp.where(_by_row(degrees), jnp.rad2deg(series), series)
    return jnp.where(small, series, stock(jnp.where(small, .5, quat), degrees))

  return as_rotvec


def guard_magnitude(stock: Formula) -> Formula:
  """The angle has no derivative at zero. 0 is the subgradient that leaves it there."""
  @functools.wraps(stock)
  def magnitude(quat: Array) -> Array:
    quat, = promote_args_inexact("magnitude", jnp.asarray(quat))
    zero = _square(quat[..., :3]) == 0
    return jnp.where(zero[..., 0], 0, stock(jnp.where(zero, .5, quat)))

  return magnitude
