"""What continuous and discrete distributions share: parameters, a support, and compilation."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import api
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.constraints import Constraint
from jax._src.fork.numerics.distributions.support.methods import Method
from jax._src.fork.numerics.kernels.elementary import largest
from jax._src.fork.numerics.kernels.pointwise import Formula, pointwise
from jax._src.fork.numerics.kernels.selection import all_of, where
from jax._src.fork.numerics.kernels.wrapping import public
from jax._src.typing import Array, ArrayLike

End = Array | float
Support = Callable[..., tuple[End, End]]


class Domain(NamedTuple):
  """Shape parameters that are safe for a formula, and the ends of the true support."""
  shapes: Sequence[Array]
  valid: Any
  usable: Any  # The shapes are the caller's, and no stand-ins.
  lower: End
  upper: End
  support: Support  # Gives the ends for the safe shapes too.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Distribution(abc.ABC):
  """A univariate distribution in standard form. Formulas take the shapes last."""

  name: str
  shapes: Mapping[str, Constraint] = dataclasses.field(default_factory=dict)
  jointly: Callable[..., Any] = lambda *shapes: True  # A constraint on the shapes together.
  support: Support = lambda *shapes: (-np.inf, np.inf)
  # Where an infinite shape has moved all the mass to one point, and that point.
  limit: Callable[..., tuple[Array, ArrayLike]] | None = None
  cdf: Formula | None = None  # By default, the exponential of the logarithm.
  sf: Formula | None = None
  strongly_typed: tuple[type[Method], ...] = ()  # Stock never types their results weakly.

  def evaluate(self, method: Method, *args: ArrayLike) -> Array:
    """`args` are the variate, the shapes, loc and, if there is one, scale."""
    return _compiled(self, method)(*args)

  @abc.abstractmethod
  def extended(self, method: Method, *args: Array) -> Array:
    """The formula of `method`, extended to any real arguments."""

  @abc.abstractmethod
  def needs_rule(self, method: Method) -> bool:
    """Whether the slopes of `extended` are to be found in forward mode."""

  def domain(self, shapes: Sequence[Array], unless: ArrayLike = False) -> Domain:
    """Parameters keep their own shapes, so that a scalar's lgamma is taken once."""
    constrained = list(zip(shapes, self.shapes.values(), strict=True))
    valid = all_of(*(constraint.holds(shape) for shape, constraint in constrained))
    valid = all_of(valid, self.jointly(*shapes))
    lower, upper = self.support(*shapes)
    usable = valid if unless is False else valid & jnp.logical_not(unless)
    if self.limit:
      reached, point = self.limit(*shapes)
      at = jnp.asarray(point, shapes[0].dtype)
      lower, upper = where(reached, at, lower), where(reached, at, upper)
      usable &= ~reached
    safe = [where(usable, shape, constraint.stand_in) for shape, constraint in constrained]
    return Domain(safe, valid, usable, lower, upper, self.support)


@functools.cache
def _compiled(distribution: Distribution, method: Method) -> Formula:
  extended = functools.partial(distribution.extended, method)
  formula = pointwise(api.jit(extended)) if distribution.needs_rule(method) else extended
  # Closed forms take a complex step, as in stock. The others raise in a real-only primitive.
  return public(f"{distribution.name}.{method.name}", formula, on_complex=extended,
                strong=isinstance(method, distribution.strongly_typed))


def finite(end: End, like: Array) -> End:
  """`end`, or for an infinite one the last float before it."""
  if isinstance(end, float):
    return min(max(end, -largest(like)), largest(like))
  return jnp.clip(jnp.asarray(end, like.dtype).real, -largest(like), largest(like))
