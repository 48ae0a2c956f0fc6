"""The guard of continuous distributions."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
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
  finite,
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


class _Point(NamedTuple):
  z: Array
  place: Array  # z, for comparing with the ends: it is exactly on one that it should be on.
  arrived: Array  # False below a lower end at 0, where z may have underflowed to -0.


class _Side(NamedTuple):
  """One finite end of the support."""
  inward: int
  end: End
  exists: Array
  smooth: bool
  expand: Callable[[Array], tuple[Array | float, Array]]

  @property
  def is_at_zero(self) -> bool:
    """If so, z needs no correction for rounding, which saves work at every point."""
    return isinstance(self.end, float) and self.end == 0

  def snap(self, place: Array, offset: Array, scale: Array) -> Array:
    """XLA divides by a constant through its reciprocal, which can just miss the end."""
    if self.is_at_zero:
      return place
    end = lax.stop_gradient(self.end)
    mark = end * jnp.where(scale < np.inf, scale, 0)
    marked = (scale < np.inf) & (jnp.abs(mark) < np.inf)
    at_zero = jnp.where(jnp.isnan(scale), scale, 0)  # An offset of 0 needs no help.
    return jnp.where(offset == jnp.where(marked, mark, 0), jnp.where(marked, end, at_zero), place)

  def locate(self, point: _Point) -> tuple[Array, Array]:
    """Where the point is on this edge, and its distance: 0, but with a derivative."""
    on_edge = self.exists & point.arrived & (point.place == self.end)
    if self.is_at_zero:
      return on_edge, self.inward * jnp.where(on_edge, point.z, 0)
    return on_edge, with_value(0., self.inward * (jnp.where(on_edge, point.z, self.end) - self.end))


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
    divisor = nan_where(~defined, scale)
    z = quotient(offset, divisor)
    sides = list(self._sides(domain))
    place, offset, divisor = lax.stop_gradient((z, offset, divisor))
    for side in sides:
      place = side.snap(place, offset, divisor)
    floor = jnp.where(domain.lower == 0, 0, lax.full_like(scale, -np.inf))
    point = _Point(z, place, offset >= floor)
    if method.endswith("pdf"):
      return self._density(method, point, sides, domain, jnp.where(defined, scale, 1))
    return self._tail(method, point, sides, domain)

  def _density(self, method: str, point: _Point, sides: Sequence[_Side], domain: Admitted,
               scale: Array) -> Array:
    z, place, arrived = point
    finish = exp if method == "pdf" else lambda log_density: log_density
    result, log_scale = beyond(method, z, domain.upper), lax.log(scale)
    for side in (side for side in sides if not side.smooth):
      on_edge, d = side.locate(point)
      power, g = side.expand(d)
      pole = (power < 0) & (scale < np.inf)
      if method == "pdf":
        height = vanishing_power(d, power) * _bounded_exp(g)
        at_edge = jnp.where(pole, np.inf, quotient(height, scale))
      else:
        at_edge = jnp.where(power == 0, g - log_scale, jnp.where(pole, np.inf, -np.inf))
      result = jnp.where(on_edge, at_edge, result)
    inside = place <= finite(domain.upper, z) if self.upper_edge == SMOOTH else place < domain.upper
    if self.lower_edge == SMOOTH:
      inside &= domain.usable & arrived & (sides[0].is_at_zero or finite(domain.lower, z) <= place)
    else:
      inside &= domain.lower < place
    log_density = self.logpdf(jnp.where(inside, z, self._interior(domain)), *domain.shapes)
    return jnp.where(inside, finish(log_density - log_scale), result)

  def _tail(self, method: str, point: _Point, sides: Sequence[_Side], domain: Admitted) -> Array:
    z, place, _ = point
    result = beyond(method, z, domain.upper)
    for side in sides:
      on_edge, d = side.locate(point)
      power, g = side.expand(d / 2)  # The midpoint rule gives the mass next to the edge.
      mass = d * vanishing_power(d / 2, power) * _bounded_exp(g)
      if method.endswith("cdf") == (side.inward > 0):
        at_edge = -np.inf if method.startswith("log") else mass
      else:
        at_edge = 0 - mass * (1 + mass / 2) if method.startswith("log") else 1 - mass
      result = jnp.where(on_edge, at_edge, result)
    # Invalid shapes have made z NaN, and nothing lies between the equal ends of a limit.
    inside = (domain.lower < place) & (place < domain.upper)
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
    for side in self._sides(domain):
      share = below if side.inward > 0 else above
      mass = jnp.where(share == 0, share, 0)
      d = lax.full_like(mass, 0)
      for _ in range(2):  # Each pass inverts the midpoint rule to one more order.
        power, g = side.expand(d / 2)
        d = jnp.where(power == 0, mass * _bounded_exp(-g), 0)
      z = jnp.where(side.exists & (share == 0), side.end + side.inward * d, z)
    defined &= (below >= 0) & (above >= 0) & ~jnp.isnan(loc)
    near = defined & jnp.isfinite(z)
    x = jnp.where(near, loc + jnp.where(near, scale, 1) * jnp.where(near, z, 1),
                  lax.stop_gradient(loc + z))
    return nan_where(~defined, x)

  def _sides(self, domain: Admitted) -> Iterator[_Side]:
    for inward, end, edge in zip((1, -1), self.support(*domain.shapes),
                                 (self.lower_edge, self.upper_edge)):
      if edge:
        yield self._side(domain, inward, end, edge)

  def _side(self, domain: Admitted, inward: int, end: End, edge: Edge) -> _Side:
    exists = domain.usable
    if not isinstance(end, float):
      exists &= jnp.isfinite(end)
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
