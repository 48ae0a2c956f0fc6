"""The formulas that define a continuous distribution, and which of them a method uses.

Where stock's formula is made of plain operations, so is ours. folx would take a
derivative rule for a function that mixes all its elements, and build its whole Hessian.
"""

import dataclasses
import functools
from typing import Any

from jax._src.fork.numerics.distributions.support.distribution import Distribution
from jax._src.fork.numerics.distributions.support.methods import Density, Method, Quantile, Tail
from jax._src.fork.numerics.distributions.support.points import standardize
from jax._src.fork.numerics.distributions.support.probabilities import density, tail
from jax._src.fork.numerics.distributions.support.quantiles import quantile
from jax._src.fork.numerics.distributions.support.sides import Edge, find_sides
from jax._src.fork.numerics.kernels.elementary import exp
from jax._src.fork.numerics.kernels.pointwise import Formula, pointwise
from jax._src.fork.numerics.kernels.selection import all_of, where
from jax._src.typing import Array


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Continuous(Distribution):
  """Formulas take z = (x - loc) / scale, and are those for a scale of 1."""

  logpdf: Formula
  logcdf: Formula
  logsf: Formula
  ppf: Formula
  isf: Formula
  lower_edge: Edge | None = None
  upper_edge: Edge | None = None
  overflows: Formula | None = None  # Where the slope of logpdf may, long after pdf is 0.
  integrated: bool = False  # The tails hold loops, so their slopes are found in forward mode.

  def extended(self, method: Method, *args: Array) -> Array:
    x, *shapes, loc, scale = args
    domain = self.domain(shapes)
    defined = all_of(domain.valid, scale > 0)
    scale = where(defined, scale, 1)
    sides = find_sides(domain, self.logpdf, self.lower_edge, self.upper_edge)
    if isinstance(method, Quantile):
      formula = self.isf if method.tail.upper else self.ppf
      return quantile(method, formula, domain, sides, x, loc, scale, defined)
    point = standardize(x - loc, scale, sides, defined)
    if isinstance(method, Density):
      return density(method, self.logpdf, self.overflows, domain, sides, point, scale)
    return tail(method, self._tail_formula(method), domain, sides, point)

  def needs_rule(self, method: Method) -> bool:
    # Forward mode is the faster past an edge's expansion, and stock has a rule there too.
    return isinstance(method, Density) and callable(self.lower_edge)

  @functools.cache  # noqa: B019  Distributions live as long as their modules.
  def _tail_formula(self, method: Tail) -> Formula:
    log, plain = (self.logsf, self.sf) if method.upper else (self.logcdf, self.cdf)
    if formula := log if method.log else plain:
      return pointwise(formula) if self.integrated else formula
    sign = -1 if method.upper else 1
    return pointwise(lambda *args: exp(log(*args)), lambda _, *args: sign * exp(self.logpdf(*args)))


def symmetric(*, logcdf: Formula, ppf: Formula, cdf: Formula | None = None,
              **fields: Any) -> Continuous:
  """A distribution that is symmetric about 0, from the formulas of its lower tail."""
  return Continuous(logcdf=logcdf, logsf=mirrored(logcdf), cdf=cdf, sf=cdf and mirrored(cdf),
                    ppf=ppf, isf=negated(ppf), **fields)


def mirrored(f: Formula) -> Formula:
  return lambda z, *shapes: f(-z, *shapes)


def negated(f: Formula) -> Formula:
  return lambda q, *shapes: -f(q, *shapes)


def from_lower_half(lower_quantile: Formula) -> Formula:
  """The quantile of a symmetric distribution, from that for probabilities up to a half."""
  def ppf(q: Array, *shapes: Array) -> Array:
    z = lower_quantile(where(q <= .5, q, 1 - q), *shapes)
    return where(q <= .5, z, -z)

  return ppf
