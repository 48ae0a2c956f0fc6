"""The guard of continuous distributions.

Where stock's formula is made of plain operations, so is the guard. folx would take a
derivative rule for a function that mixes all its elements, and build its whole Hessian.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Final, Literal, NamedTuple

import numpy as np
from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.distribution import (
  QUANTILES,
  Admitted,
  Distribution,
  End,
  beyond,
  finite,
  shares,
)
from jax._src.fork.numerics.kernels.edges import STEEP, infinite_slopes, vanishing_power
from jax._src.fork.numerics.kernels.elementary import at_most, exp, largest, reciprocal_change
from jax._src.fork.numerics.kernels.pointwise import Formula, pointwise
from jax._src.fork.numerics.kernels.selection import where
from jax._src.fork.numerics.kernels.undefined import nan_or_zero, nan_where
from jax._src.typing import Array

# At a small distance d from an end of the support, the density is d ** power * exp(g).
# An edge takes d and the shapes, and returns (power, g). g need hold only to second
# order in d, and only if the power is 0, 1 or 2.
Edge = Callable[..., tuple[Array | float, Array]] | Literal["smooth", "closed"]
SMOOTH: Final = "smooth"  # An edge at which the density's own formula holds.
CLOSED: Final = "closed"  # One at which every formula holds whose value is finite.


class _Point(NamedTuple):
  z: Array  # Its slope in the scale is left to `stretch`, which meets only a finite z.
  stretch: Array  # 1, with the slopes of 1 / scale.
  place: Array  # z, for comparing with the ends. NaN for an invalid parameter.
  arrived: Array | bool  # False below a lower end at 0, where z may have underflowed to -0.

  def masked(self, mask: Array, stand_in: End) -> Array:
    return where(mask, self.z, stand_in) * where(mask, self.stretch, 1)


class _Side(NamedTuple):
  """One finite end of the support."""
  inward: int
  end: End
  exists: Array
  edge: Edge
  expand: Callable[[Array], tuple[Array | float, Array]]

  @property
  def is_at_zero(self) -> bool:
    """If so, z needs no correction for rounding, which saves work at every point."""
    return isinstance(self.end, float) and self.end == 0

  def locate(self, point: _Point) -> tuple[Array, Array]:
    """Where the point is on this edge, and its distance: 0, but with a derivative."""
    on_edge = _all(self.exists, point.arrived, point.place == self.end)
    return on_edge, self.inward * (point.masked(on_edge, lax.stop_gradient(self.end)) - self.end)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Continuous(Distribution):
  """Formulas take z = (x - loc) / scale, and leave the scale to the guard."""

  logpdf: Formula
  logcdf: Formula
  logsf: Formula
  ppf: Formula
  isf: Formula
  lower_edge: Edge | None = None
  upper_edge: Edge | None = None
  overflows: Formula | None = None  # Where the slope of logpdf may, long after pdf is 0.
  integrated: bool = False  # The tails hold loops, so their slopes are found in forward mode.

  def guarded(self, method: str, *args: Array) -> Array:
    x, *shapes, loc, scale = args
    domain = self.admit(shapes)
    defined = _all(domain.valid, scale > 0)
    scale = where(defined, scale, 1)
    sides = self._sides(domain)
    if method in QUANTILES:
      return self._quantile(method, x, sides, domain, loc, scale, defined)
    point = _standardize(x - loc, scale, sides, defined)
    if method.endswith("pdf"):
      return self._density(method, point, sides, domain, scale)
    return self._tail(method, point, sides, domain)

  def differentiable(self, method: str, guarded: Formula) -> Formula:
    # Forward mode is the faster past an edge's expansion, and stock has a rule there too.
    expands = method.endswith("pdf") and callable(self.lower_edge)
    return pointwise(api.jit(guarded)) if expands else guarded

  def _density(self, method: str, point: _Point, sides: Sequence[_Side], domain: Admitted,
               scale: Array) -> Array:
    result, log_scale = beyond(method, point.place, domain.upper), lax.log(scale)
    for side in (side for side in sides if callable(side.edge)):
      on_edge, d = side.locate(point)
      power, g = side.expand(d)
      pole = (power < 0) & (scale < np.inf)
      if method == "pdf":
        height = vanishing_power(d, power) * _bounded_exp(g)
        at_edge = where(pole, np.inf, height * point.stretch / lax.stop_gradient(scale))
      else:
        at_edge = where(power == 0, g - log_scale, where(pole, np.inf, -np.inf))
      result = where(on_edge, at_edge, result)
    inside = _inside(point, domain, [side for side in sides if not callable(side.edge)])
    if method == "pdf" and self.overflows:
      inside &= ~self.overflows(point.place, *domain.shapes)
    log = self.logpdf(point.masked(inside, self._interior(domain)), *domain.shapes) - log_scale
    return where(inside, exp(log) if method == "pdf" else log, result)

  def _tail(self, method: str, point: _Point, sides: Sequence[_Side], domain: Admitted) -> Array:
    result, is_log = beyond(method, point.place, domain.upper), method.startswith("log")
    is_empty_at = lambda side: method.endswith("cdf") == (side.inward > 0)
    closed = []
    for side in sides:
      if is_log and is_empty_at(side):
        continue  # -inf, as outside.
      if side.edge == CLOSED:
        closed.append(side)
        continue
      on_edge, d = side.locate(point)
      power, g = side.expand(d / 2)  # The midpoint rule gives the mass next to the edge.
      mass = d * vanishing_power(d / 2, power) * _bounded_exp(g)
      at_edge = mass if is_empty_at(side) else 0 - mass * (1 + mass / 2) if is_log else 1 - mass
      result = where(on_edge, at_edge, result)
    inside = _inside(point, domain, closed)
    z = point.masked(inside, self._interior(domain))
    return where(inside, self._tail_formula(method)(z, *domain.shapes), result)

  @functools.cache  # noqa: B019  Distributions live as long as their modules.
  def _tail_formula(self, method: str) -> Formula:
    if formula := getattr(self, method):
      return pointwise(formula) if self.integrated else formula
    sign = 1 if method == "cdf" else -1
    return pointwise(lambda *args: exp(getattr(self, f"log{method}")(*args)),
                     lambda _, *args: sign * exp(self.logpdf(*args)))

  def _quantile(self, method: str, q: Array, sides: Sequence[_Side], domain: Admitted, loc: Array,
                scale: Array, defined: Array) -> Array:
    below, above = shares(method, q)
    defined &= ~jnp.isnan(loc)
    usable = inside = _all(defined, domain.usable)
    outer = where(below == 0, domain.lower, domain.upper)
    for inward, share in ((1, below), (-1, above)):
      side = next((side for side in sides if side.inward == inward), None)
      if side and side.edge == CLOSED:
        inside &= share >= 0
      else:
        inside &= share > 0
        outer += inward * _depth(share, usable & (share == 0), side)
    z = getattr(self, method)(where(inside, q, .5), *domain.shapes)
    z = where(inside, z, outer)
    near = jnp.abs(z) < np.inf  # An infinite quantile has no slope in the scale.
    x = loc + where(near, scale * where(near, z, 1), z)
    return nan_where(~(defined & (q >= 0) & (q <= 1)), x)

  def _sides(self, domain: Admitted) -> list[_Side]:
    ends = zip((1, -1), self.support(*domain.shapes), (self.lower_edge, self.upper_edge))
    return [self._side(domain, inward, end, edge) for inward, end, edge in ends if edge]

  def _side(self, domain: Admitted, inward: int, end: End, edge: Edge) -> _Side:
    exists = domain.usable
    if not isinstance(end, float):
      exists &= jnp.isfinite(end)
      end = where(exists, end, self._interior(domain))

    def expand(d: Array) -> tuple[Array | float, Array]:
      if isinstance(edge, str):
        return 0., self.logpdf(end + inward * d, *domain.shapes)
      return edge(d, *domain.shapes)

    return _Side(inward, end, exists, edge, expand)

  def _interior(self, domain: Admitted) -> End:
    """A point well inside the support of the admitted shapes."""
    lower, upper = self.support(*domain.shapes)
    xp: Any = np if isinstance(lower, float) else jnp  # Constant ends leave nothing to compile.
    lower = xp.where(lower > -np.inf, lower, xp.minimum(2 * upper, 0) - 1)
    upper = xp.where(upper < np.inf, upper, xp.maximum(2 * lower, 0) + 2)
    middle = lower / 2 + upper / 2
    return float(middle) if xp is np else lax.stop_gradient(middle)


def _all(*masks: Any) -> Array:
  """Masks that are known to hold cost nothing."""
  return functools.reduce(operator.and_, [mask for mask in masks if mask is not True])


def _standardize(offset: Array, scale: Array, sides: Sequence[_Side], defined: Array) -> _Point:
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
  return _Point(z, reciprocal_change(unit), place, arrived)


def _inside(point: _Point, domain: Admitted, closed: Sequence[_Side]) -> Array:
  """Where a formula holds: between the ends, and on the `closed` ones."""
  place, inwards = point.place, [side.inward for side in closed]
  above = finite(domain.lower, place) <= place if 1 in inwards else domain.lower < place
  below = place <= finite(domain.upper, place) if -1 in inwards else place < domain.upper
  # Nothing lies between the equal ends of a limit.
  return _all(above, below, *((point.arrived, domain.usable) if closed else ()))


def _depth(share: Array, on_edge: Array, side: _Side | None) -> Array:
  """How far a quantile lies inside an end, given the `share` beyond it: 0, but with slopes."""
  if side is None:
    return infinite_slopes(share, where(on_edge, STEEP, 0))
  mass = where(_all(on_edge, side.exists), share, 0)
  d = lax.full_like(mass, 0)
  for _ in range(2):  # Each pass inverts the midpoint rule to one more order.
    power, g = side.expand(d / 2)
    d = where(power == 0, mass * _bounded_exp(-g), 0)
  root = where(side.exists, 1 / jnp.maximum(power + 1, 1 / 8), STEEP)
  return d + infinite_slopes(share, where(on_edge, lax.stop_gradient(root), 0))


def _bounded_exp(x: Array) -> Array:
  """A factor that may meet a distance of 0, and so must not overflow."""
  return exp(at_most(x, math.log(largest(x)) - 1))


def mirror(f: Formula) -> Formula:
  """The other tail of a symmetric distribution."""
  return lambda z, *shapes: f(-z, *shapes)


def negated(quantile: Formula) -> Formula:
  """The other quantile of a symmetric distribution."""
  return lambda q, *shapes: -quantile(q, *shapes)


def from_lower_half(lower_quantile: Formula) -> Formula:
  """The quantile of a symmetric distribution, from that for probabilities up to a half."""
  def quantile(q: Array, *shapes: Array) -> Array:
    z = lower_quantile(where(q <= .5, q, 1 - q), *shapes)
    return where(q <= .5, z, -z)

  return quantile
