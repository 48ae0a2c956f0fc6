"""The formulas that define a discrete distribution, and its methods for any arguments."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.distribution import Distribution, Domain, finite
from jax._src.fork.numerics.distributions.support.methods import Density, Method, Quantile, Tail
from jax._src.fork.numerics.kernels import roots
from jax._src.fork.numerics.kernels.edges import STEEP, infinite_slopes
from jax._src.fork.numerics.kernels.elementary import epsilon, exp
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.fork.numerics.kernels.selection import nan_where, where
from jax._src.typing import Array, ArrayLike


class Collapse(NamedTuple):
  """Where a parameter such as p = 0 puts all the mass on one point.

  As the parameter leaves that value, the variate strays j steps from the point. Two
  quantities, which are 0 here, give every probability to second order.
  """
  where: Array
  point: Array | float
  upward: ArrayLike  # The direction of the steps.
  distance: Array  # Of the parameter from that value.
  log_stay: Array  # log P(j = 0)
  two_steps: Array  # P(j = 2)

  def probability(self, method: Density | Tail, k: Array) -> Array:
    if isinstance(method, Density) and method.log:
      return where(k == self.point, self.log_stay, self._log_of_zero())
    steps = where(self.upward, k - self.point, self.point - k)
    if isinstance(method, Density):
      return self._at_least(steps) - self._at_least(steps + 1)
    strayed = self._at_least(where(self.upward, steps + 1, steps))
    p = where(jnp.equal(self.upward, method.upper), strayed, 1 - strayed)
    return where(p == 1, (p - 1) * (3 - p) / 2, self._log_of_zero()) if method.log else p

  def _log_of_zero(self) -> Array:
    return infinite_slopes(self.distance, where(self.where, STEEP, 0)) - np.inf

  def _at_least(self, steps: Array) -> Array:
    stray = 0 - self.log_stay * (1 + self.log_stay / 2)
    return where(steps <= 0, 1, where(steps == 1, stray, where(steps == 2, self.two_steps, 0)))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Discrete(Distribution):
  """Formulas take an integer k of the support. Those of the tails never get its last."""

  logpmf: Formula
  pmf: Formula | None = None  # By default, the exponential of the logarithm.
  log_tails: Callable[..., tuple[Array, Array]]  # logcdf and logsf.
  collapse: Callable[..., Collapse] | None = None

  def extended(self, method: Method, *args: Array) -> Array:
    x, *shapes, loc = args
    given = self.domain(shapes)
    collapse = self.collapse and self.collapse(*shapes)
    is_mass = isinstance(method, Density)
    domain = self.domain(shapes, unless=(collapse.where if collapse else False)
                         | (not is_mass and given.lower == given.upper))
    if isinstance(method, Quantile):
      return self._quantile(method, x, domain, collapse, loc)

    k = x - loc if is_mass else lax.floor(x - loc)
    lower, upper = self.support(*shapes)
    inside = given.usable & (lower <= k) & (
        (k <= finite(upper, k)) & (k == lax.floor(k)) if is_mass else k < upper)
    safe = where(inside & domain.usable, k, self.support(*domain.shapes)[0])
    result = self._formula(method, safe, *domain.shapes)
    if collapse:
      result = where(collapse.where, collapse.probability(method, k), result)
    # The NaN of an invalid parameter comes in last, where no derivative pays for it.
    return where(inside, result, method.outside(nan_where(~domain.valid, k), domain.upper))

  def needs_rule(self, method: Method) -> bool:
    return not isinstance(method, Quantile)

  def _formula(self, method: Density | Tail, *args: Array) -> Array:
    plain = self.pmf if isinstance(method, Density) else self.sf if method.upper else self.cdf
    if plain and not method.log:
      return plain(*args)
    log = self.logpmf(*args) if isinstance(method, Density) else self.log_tails(*args)[method.upper]
    return log if method.log else exp(log)

  def _quantile(self, method: Quantile, q: Array, domain: Domain, collapse: Collapse | None,
                loc: Array) -> Array:
    q, shapes = lax.stop_gradient((jnp.broadcast_arrays(q, *domain.shapes)[0], domain.shapes))
    below, above = method.shares(q)
    searched = domain.usable & (below > 0) & (above > 0)
    lowest, highest = self.support(*shapes)
    q = where(searched, q, .5)
    first = lowest + lax.full_like(below, 0)
    if isinstance(highest, float) and highest == lowest + 1:  # Two outcomes need no loop.
      tail = self._formula(method.tail, first, *shapes)
      k = where(q >= tail if method.tail.upper else q <= tail, first, highest)
    else:
      k = roots.first_integer(self._reaches(method, q, shapes), first,
                              where(searched, highest, first))
    k = where(searched, k, domain.upper)
    if collapse:
      k = where(collapse.where & domain.valid & (domain.lower < np.inf), collapse.point, k)
    k = where(below == 0, domain.lower - 1, where(above == 0, domain.upper, k))
    defined = domain.valid & (below >= 0) & (above >= 0)
    return nan_where(~defined, lax.stop_gradient(k) + loc)

  def _reaches(self, method: Quantile, q: Array, shapes: Sequence[Array]) -> Formula:
    """Whether k is at or past the quantile, judged in the smaller tail.

    The comparison has some slack, so that ppf(cdf(k)) is k even if cdf(k) was rounded up.
    """
    below, above = method.shares(q)
    by_cdf, eps = below < above, epsilon(q)
    rounding = where(q > .5, eps / 4, 0)  # Of a q near 1.
    log_share = lax.log(where(by_cdf, below - rounding, above + rounding))
    slack = 8 * eps * (1 - log_share)

    def reaches(k: Array) -> Array:
      logcdf, logsf = self.log_tails(k, *shapes)
      return where(by_cdf, logcdf >= log_share - slack, logsf <= log_share + slack)

    return reaches
