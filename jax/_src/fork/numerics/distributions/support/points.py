"""Finds z = (x - loc) / scale, and whether it is inside a continuous support or on an edge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.distribution import Domain, End, finite
from jax._src.fork.numerics.distributions.support.sides import Side
from jax._src.fork.numerics.kernels.elementary import reciprocal_change
from jax._src.fork.numerics.kernels.selection import all_of, nan_or_zero, where
from jax._src.typing import Array


class Point(NamedTuple):
  z: Array  # Its slope in the scale is left to `stretch`, which meets only a finite z.
  stretch: Array  # 1, with the slopes of 1 / scale.
  place: Array  # z, for comparing with the ends. NaN for an invalid parameter.
  arrived: Array | bool  # False below a lower end at 0, where z may have underflowed to -0.

  def masked(self, mask: Array, stand_in: End) -> Array:
    """z with all its slopes under `mask`, and `stand_in` elsewhere."""
    return where(mask, self.z, stand_in) * where(mask, self.stretch, 1)

  def on_edge(self, side: Side) -> tuple[Array, Array]:
    """Where the point is on that edge, and its distance: 0, but with a derivative."""
    mask = all_of(side.exists, self.arrived, self.place == side.end)
    return mask, side.inward * (self.masked(mask, lax.stop_gradient(side.end)) - side.end)

  def inside(self, domain: Domain, closed: Sequence[Side]) -> Array:
    """Where a formula holds: between the ends, and on the `closed` ones."""
    place, inwards = self.place, [side.inward for side in closed]
    above = finite(domain.lower, place) <= place if 1 in inwards else domain.lower < place
    below = place <= finite(domain.upper, place) if -1 in inwards else place < domain.upper
    # Nothing lies between the equal ends of a limit.
    return all_of(above, below, *((self.arrived, domain.usable) if closed else ()))


def standardize(offset: Array, scale: Array, sides: Sequence[Side], defined: Array) -> Point:
  bounded = scale < np.inf
  unit = where(bounded, scale, 1)
  arrived = offset >= 0 if any(side.is_at_zero for side in sides) else True
  start: Array | None = None
  shift: End = 0.
  # XLA divides by a constant through its reciprocal, which can just miss an end. So a point
  # on an end is measured from there.
  for side in (side for side in sides if not side.is_at_zero):
    end = lax.stop_gradient(side.end)
    mark = end * lax.stop_gradient(unit)
    on_end = (offset == mark) & (bounded & (jnp.abs(mark) < np.inf))
    start = where(on_end, end, 0 if start is None else start)
    shift = where(on_end, mark, shift)
  divisor = lax.stop_gradient(scale)
  z = offset / divisor if start is None else start + (offset - shift) / divisor
  place = lax.stop_gradient(z) + nan_or_zero(~defined, z.dtype)
  return Point(z, reciprocal_change(unit), place, arrived)
