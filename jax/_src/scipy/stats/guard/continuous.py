"""The guard of continuous distributions."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Final, Literal, NamedTuple

import numpy as np
from jax._src import lax, traceback_util
from jax._src import numpy as jnp
from jax._src.scipy.kernels.elementary import at_most, exp, largest, vanishing_power
from jax._src.scipy.kernels.pointwise import Formula, pointwise, quotient, with_value
from jax._src.scipy.stats.guard.distribution import (
  QUANTILES,
  Admitted,
  Distribution,
  End,
  beyond,
  shares,
)
from jax._src.scipy.undefined import nan_where
from jax._src.typing import Array

traceback_util.register_exclusion(__file__)

# At a small distance d from an end of the support, the density is d ** power * exp(g).
# An edge takes d and the shapes, and returns (power, g). g need hold only to second
# order in d, and only if the power is 0, 1 or 2.
Edge = Callable[..., tuple[Array | float, Array]] | Literal["smooth"]
SMOOTH: Final = "smooth"  # An edge at which the density's own formula holds.


class _Side(NamedTuple):
  """One finite end of the support."""
  inward: int
  end: End
  exists: Array
  smooth: bool
  expand: Callable[[Array], tuple[Array | float, Array]]

  def locate(self, z: Array, offset: Array, scale: Array) -> tuple[Array, Array]:
    """Where z is on this edge, and its distance: 0, but with a derivative."""
    # z may have underflowed to -0. And XLA divides by a constant through its reciprocal,
    # which can miss the end by a rounding error.
    scaled = (self.end != 0) & (scale < np.inf)
    met = scaled & (offset == self.end * jnp.where(scaled, scale, 1))
    on_edge = self.exists & (met | ((z == self.end) & ((self.end != 0) | (offset >= 0))))
    return on_edge, with_value(0., self.inward * (jnp.where(on_edge, z, self.end) - self.end))


_Edges = list[tuple[_Side, Array, Array]]  # Each side, and what it says of the points.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Continuous(Distribution):
  """Formulas take z = (x - loc) / scale, and leave the scale to the guard."""

  logpdf: Formula
  logcdf: Formula
  logsf: Formula
  quantile: Formula  # Takes the probabilities below and above; the smaller is exact.
  lower_edge: Edge | None = None
  upper_edge: Edge | None = None

  def guarded(self, method: str, *args: Array) -> Array:
    x, *shapes, loc, scale = args
    domain = self.admit(shapes)
    defined = domain.valid & (scale > 0)
    if method in QUANTILES:
      return self._quantile(*shares(method, x), domain, loc, scale, defined)
    # An invalid parameter makes z NaN, at no cost per point.
    offset = x - loc
    divisor = jnp.where(defined, scale, nan_where(~defined, scale))
    z = quotient(offset, divisor)
    edges = [(side, *side.locate(z, offset, divisor)) for side in self._sides(domain, z)]
    if method.endswith("pdf"):
      return self._density(method, z, edges, domain, jnp.where(defined, scale, 1))
    return self._tail(method, z, edges, domain)

  def _density(self, method: str, z: Array, edges: _Edges, domain: Admitted,
               scale: Array) -> Array:
    finish = exp if method == "pdf" else lambda log_density: log_density
    inside, log_scale = _is_inside(z, domain), lax.log(scale)
    result = beyond(method, z, domain.upper)
    for side, on_edge, d in edges:
      if side.smooth:
        inside |= on_edge
        continue
      power, g = side.expand(d)
      pole = (power < 0) & (scale < np.inf)
      if method == "pdf":
        height = vanishing_power(d, power) * _bounded_exp(g)
        at_edge = jnp.where(pole, np.inf, quotient(height, scale))
      else:
        at_edge = jnp.where(power == 0, g - log_scale, jnp.where(pole, np.inf, -np.inf))
      result, inside = jnp.where(on_edge, at_edge, result), inside & ~on_edge
    log_density = self.logpdf(jnp.where(inside, z, self._interior(domain)), *domain.shapes)
    return jnp.where(inside, finish(log_density - log_scale), result)

  def _tail(self, method: str, z: Array, edges: _Edges, domain: Admitted) -> Array:
    result, inside = beyond(method, z, domain.upper), _is_inside(z, domain)
    for side, on_edge, d in edges:
      power, g = side.expand(d / 2)  # The midpoint rule gives the mass next to the edge.
      mass = d * vanishing_power(d / 2, power) * _bounded_exp(g)
      if method.endswith("cdf") == (side.inward > 0):
        at_edge = -np.inf if method.startswith("log") else mass
      else:
        at_edge = 0 - mass * (1 + mass / 2) if method.startswith("log") else 1 - mass
      result, inside = jnp.where(on_edge, at_edge, result), inside & ~on_edge
    safe = jnp.where(inside, z, self._interior(domain))
    return jnp.where(inside, self._tail_formula(method)(safe, *domain.shapes), result)

  @functools.cache  # noqa: B019  Distributions live as long as their modules.
  def _tail_formula(self, method: str) -> Formula:
    if formula := getattr(self, method):
      return pointwise(formula)  # So the slopes in x, loc and scale share one in z.
    sign = 1 if method == "cdf" else -1
    return pointwise(lambda *args: exp(getattr(self, f"log{method}")(*args)),
                     lambda _, *args: sign * exp(self.logpdf(*args)))

  def _quantile(self, below: Array, above: Array, domain: Admitted, loc: Array, scale: Array,
                defined: Array) -> Array:
    inside = domain.usable & (below > 0) & (above > 0)
    z = self.quantile(jnp.where(inside, below, .5), jnp.where(inside, above, .5), *domain.shapes)
    z = jnp.where(inside, z, jnp.where(below == 0, domain.lower, domain.upper))
    for side in self._sides(domain, below):
      share = below if side.inward > 0 else above
      mass = jnp.where(share == 0, share, 0)
      d = lax.full_like(mass, 0)
      for _ in range(2):  # Each pass inverts the midpoint rule to one more order.
        power, g = side.expand(d / 2)
        d = jnp.where(power == 0, mass * _bounded_exp(-g), 0)
      z = jnp.where(side.exists & (share == 0), side.end + side.inward * d, z)
    defined &= (below >= 0) & (above >= 0) & ~jnp.isnan(loc)
    finite = defined & jnp.isfinite(z)
    x = jnp.where(finite, loc + jnp.where(finite, scale, 1) * jnp.where(finite, z, 1),
                  lax.stop_gradient(loc + z))
    return jnp.where(defined, x, nan_where(~defined, x))

  def _sides(self, domain: Admitted, like: Array) -> Iterator[_Side]:
    for inward, end, edge in ((1, domain.lower, self.lower_edge),
                              (-1, domain.upper, self.upper_edge)):
      if edge:
        yield self._side(domain, inward, jnp.asarray(end, like.dtype), edge)

  def _side(self, domain: Admitted, inward: int, end: Array, edge: Edge) -> _Side:
    exists = domain.usable & jnp.isfinite(end)
    end = jnp.where(exists, end, self._interior(domain))

    def expand(d: Array) -> tuple[Array | float, Array]:
      if isinstance(edge, str):
        return 0., self.logpdf(end + inward * d, *domain.shapes)
      return edge(d, *domain.shapes)

    return _Side(inward, end, exists, edge == SMOOTH, expand)

  def _interior(self, domain: Admitted) -> End:
    """A point well inside the support of the admitted shapes."""
    lower, upper = lax.stop_gradient(self.support(*domain.shapes))
    lower = jnp.where(lower > -np.inf, lower, jnp.minimum(2 * upper, 0) - 1)
    upper = jnp.where(upper < np.inf, upper, jnp.maximum(2 * lower, 0) + 2)
    return lower / 2 + upper / 2


def _is_inside(z: Array, domain: Admitted) -> Array:
  # Invalid shapes have made z NaN, and nothing lies between equal ends.
  return (domain.lower < z) & (z < domain.upper)


def _bounded_exp(x: Array) -> Array:
  """A factor that may meet a distance of 0, and so must not overflow."""
  return exp(at_most(x, math.log(largest(x)) - 1))


def mirror(f: Formula) -> Formula:
  """The other tail of a symmetric distribution."""
  return lambda z, *shapes: f(-z, *shapes)


def from_lower_half(lower_quantile: Formula) -> Formula:
  """The quantile of a symmetric distribution, from that for probabilities up to a half."""
  def quantile(below: Array, above: Array, *shapes: Array) -> Array:
    z = lower_quantile(jnp.where(below <= above, below, above), *shapes)
    return jnp.where(below <= above, z, -z)

  return quantile
