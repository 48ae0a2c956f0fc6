"""The density and the tails of a continuous distribution: outside, on an edge, and inside."""

from collections.abc import Sequence

import numpy as np
from jax._src import lax
from jax._src.fork.numerics.distributions.support.distribution import Domain
from jax._src.fork.numerics.distributions.support.methods import Density, Tail
from jax._src.fork.numerics.distributions.support.points import Point
from jax._src.fork.numerics.distributions.support.sides import CLOSED, Side, interior
from jax._src.fork.numerics.kernels.edges import vanishing_power
from jax._src.fork.numerics.kernels.elementary import bounded_exp, exp
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array


def density(method: Density, logpdf: Formula, overflows: Formula | None, domain: Domain,
            sides: Sequence[Side], point: Point, scale: Array) -> Array:
  result, log_scale = method.outside(point.place, domain.upper), lax.log(scale)
  for side in (side for side in sides if callable(side.edge)):
    on_edge, d = point.on_edge(side)
    power, g = side.expand(d)
    pole = (power < 0) & (scale < np.inf)
    if method.log:
      at_edge = where(power == 0, g - log_scale, where(pole, np.inf, -np.inf))
    else:
      height = vanishing_power(d, power) * bounded_exp(g)
      at_edge = where(pole, np.inf, height * point.stretch / lax.stop_gradient(scale))
    result = where(on_edge, at_edge, result)
  inside = point.inside(domain, [side for side in sides if not callable(side.edge)])
  if overflows and not method.log:
    inside &= ~overflows(point.place, *domain.shapes)
  log = logpdf(point.masked(inside, interior(domain)), *domain.shapes) - log_scale
  return where(inside, log if method.log else exp(log), result)


def tail(method: Tail, formula: Formula, domain: Domain, sides: Sequence[Side],
         point: Point) -> Array:
  result = method.outside(point.place, domain.upper)
  # The logarithm of an empty tail is -inf, as outside.
  sides = [side for side in sides if not (method.log and method.is_empty_at(side.inward))]
  for side in (side for side in sides if side.edge != CLOSED):
    on_edge, d = point.on_edge(side)
    power, g = side.expand(d / 2)  # The midpoint rule gives the mass next to the edge.
    mass = d * vanishing_power(d / 2, power) * bounded_exp(g)
    if not method.is_empty_at(side.inward):
      mass = 0 - mass * (1 + mass / 2) if method.log else 1 - mass
    result = where(on_edge, mass, result)
  inside = point.inside(domain, [side for side in sides if side.edge == CLOSED])
  return where(inside, formula(point.masked(inside, interior(domain)), *domain.shapes), result)
