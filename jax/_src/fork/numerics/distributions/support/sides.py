"""The finite ends of a continuous support, and how the density behaves next to them."""

from collections.abc import Callable
from typing import Any, Final, Literal, NamedTuple

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.distribution import Domain, End
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array

# At a small distance d from an end of the support, the density is d ** power * exp(g).
# An expansion takes d and the shapes, and returns (power, g). g need hold only to second
# order in d, and only if the power is 0, 1 or 2.
Expansion = Callable[..., tuple[Array | float, Array]]
Edge = Expansion | Literal["smooth", "closed"]
SMOOTH: Final = "smooth"  # An edge at which the density's own formula holds.
CLOSED: Final = "closed"  # One at which every formula holds whose value is finite.


class Side(NamedTuple):
  inward: int  # 1 at the lower end, and -1 at the upper.
  end: End
  exists: Array
  edge: Edge
  expand: Expansion  # With the shapes bound.

  @property
  def is_at_zero(self) -> bool:
    """If so, z needs no correction for rounding, which saves work at every point."""
    return isinstance(self.end, float) and self.end == 0


def find_sides(domain: Domain, logpdf: Formula, lower: Edge | None,
               upper: Edge | None) -> list[Side]:
  ends = zip((1, -1), domain.support(*domain.shapes), (lower, upper))
  return [_side(domain, logpdf, inward, end, edge) for inward, end, edge in ends if edge]


def _side(domain: Domain, logpdf: Formula, inward: int, end: End, edge: Edge) -> Side:
  exists = domain.usable
  if not isinstance(end, float):
    exists &= jnp.isfinite(end)
    end = where(exists, end, interior(domain))

  def expand(d: Array) -> tuple[Array | float, Array]:
    if callable(edge):
      return edge(d, *domain.shapes)
    return 0., logpdf(end + inward * d, *domain.shapes)

  return Side(inward, end, exists, edge, expand)


def interior(domain: Domain) -> End:
  """A point well inside the support of the safe shapes."""
  lower, upper = domain.support(*domain.shapes)
  xp: Any = np if isinstance(lower, float) else jnp  # Constant ends leave nothing to compile.
  lower = xp.where(lower > -np.inf, lower, xp.minimum(2 * upper, 0) - 1)
  upper = xp.where(upper < np.inf, upper, xp.maximum(2 * lower, 0) + 2)
  middle = lower / 2 + upper / 2
  return float(middle) if xp is np else lax.stop_gradient(middle)
