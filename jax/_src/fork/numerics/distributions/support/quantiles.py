"""The quantiles of a continuous distribution, with their slopes at probabilities of 0 and 1."""

from collections.abc import Sequence

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.distribution import Domain
from jax._src.fork.numerics.distributions.support.methods import Quantile
from jax._src.fork.numerics.distributions.support.sides import CLOSED, Side
from jax._src.fork.numerics.kernels.edges import STEEP, infinite_slopes
from jax._src.fork.numerics.kernels.elementary import bounded_exp
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.fork.numerics.kernels.selection import all_of, nan_where, where
from jax._src.typing import Array


def quantile(method: Quantile, formula: Formula, domain: Domain, sides: Sequence[Side], q: Array,
             loc: Array, scale: Array, defined: Array) -> Array:
  below, above = method.shares(q)
  defined &= ~jnp.isnan(loc)
  usable = inside = all_of(defined, domain.usable)
  outer = where(below == 0, domain.lower, domain.upper)
  for inward, share in ((1, below), (-1, above)):
    side = next((side for side in sides if side.inward == inward), None)
    if side and side.edge == CLOSED:
      inside &= share >= 0
    else:
      inside &= share > 0
      outer += inward * _depth(share, usable & (share == 0), side)
  z = where(inside, formula(where(inside, q, .5), *domain.shapes), outer)
  near = jnp.abs(z) < np.inf  # An infinite quantile has no slope in the scale.
  x = loc + where(near, scale * where(near, z, 1), z)
  return nan_where(~(defined & (q >= 0) & (q <= 1)), x)


def _depth(share: Array, on_edge: Array, side: Side | None) -> Array:
  """How far a quantile lies inside an end, given the `share` beyond it: 0, but with slopes."""
  if side is None:
    return infinite_slopes(share, where(on_edge, STEEP, 0))
  mass = where(all_of(on_edge, side.exists), share, 0)
  d = lax.full_like(mass, 0)
  for _ in range(2):  # Each pass inverts the midpoint rule to one more order.
    power, g = side.expand(d / 2)
    d = where(power == 0, mass * bounded_exp(-g), 0)
  root = where(side.exists, 1 / jnp.maximum(power + 1, 1 / 8), STEEP)
  return d + infinite_slopes(share, where(on_edge, lax.stop_gradient(root), 0))
