"""Powers of the distance from the edge of a domain, on that edge.

The distance is 0 there, but has a derivative. A function that behaves like such a power is
the sum of two parts: one holds its finite derivatives, and the other its infinite ones.
"""

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.pointwise import Formula, pointwise
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array

STEEP = .5  # A power whose derivatives are all infinite, with the signs of a logarithm's.


def vanishing_power(distance: Array, power: Array | float) -> Array:
  """distance ** power, with its finite derivatives to second order.

  One that is infinite is 0 here, and so is the value for a negative power.
  """
  return where(power == 0, 1, where(
      power == 1, distance, where(power == 2, distance * distance, 0)))


def infinite_slopes(distance: Array, power: Array) -> Array:
  """0, with those derivatives of distance ** power that are infinite. A power of 0 has none."""
  distance = jnp.broadcast_arrays(distance, power)[0]
  power = where(power == 0, np.inf, power).astype(distance.dtype)
  return _steep_zero(distance, power)


def _in_distance(_: Array, distance: Array, power: Array) -> Array:
  lower = _infinite_part(distance, where(power == 0, np.inf, power - 1))
  return lax.sign(power) * lower


def _in_power(answer: Array, distance: Array, power: Array) -> Array:
  # The factor log(distance) makes a whole power as steep as one just below it.
  steepness = _steep_zero(distance, where(power == lax.floor(power), power - .5, power))
  return where(power <= 0, -np.inf, -steepness)


_infinite_part: Formula = pointwise(
    lambda distance, power: where(power < 0, np.inf, lax.full_like(distance, 0)),
    _in_distance, _in_power)
_steep_zero: Formula = pointwise(
    lambda distance, power: lax.full_like(distance, 0), _in_distance, _in_power)
