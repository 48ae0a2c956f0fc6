"""What continuous and discrete distributions share: a domain, and public methods."""

from __future__ import annotations

import abc
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.elementary import largest
from jax._src.fork.numerics.kernels.pointwise import Formula, public
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array, ArrayLike

End = Array | float
Method = TypeVar("Method", bound=Callable[..., Array])

QUANTILES = ("ppf", "isf")
_SUMMARIES = {
    "logpdf": "Log density", "pdf": "Density",
    "logpmf": "Log mass function", "pmf": "Mass function",
    "logcdf": "Log distribution function", "cdf": "Distribution function",
    "logsf": "Log survival function", "sf": "Survival function",
    "ppf": "Quantile function", "isf": "Inverse survival function",
}
_CONVENTIONS = (
    "Arguments broadcast against each other. The result is NaN for a NaN argument or an\n"
    "invalid parameter. Derivatives are zero there, and outside the support.")


class Admitted(NamedTuple):
  """Shape parameters that are safe for a formula, and the true support."""
  shapes: Sequence[Array]
  valid: Any
  usable: Any  # The shapes are the caller's, and no stand-ins.
  lower: End
  upper: End


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Distribution(abc.ABC):
  """A univariate distribution in standard form. Formulas take the shapes last."""

  name: str
  cdf: Formula | None = None  # By default, the exponential of the logarithm.
  sf: Formula | None = None
  valid: Callable[..., Any] = lambda: True  # False for NaN.
  support: Callable[..., tuple[End, End]] = lambda *shapes: (-np.inf, np.inf)
  # Where an infinite shape has moved all the mass to one point, and that point.
  limit: Callable[..., tuple[Array, ArrayLike]] | None = None
  stand_in: tuple[float, ...] = ()  # Ordinary shapes.
  strong: tuple[str, ...] = ()  # Methods whose results stock never types weakly.

  def evaluate(self, method: str, *args: ArrayLike) -> Array:
    """`args` are the variate, the shapes, loc and, if there is one, scale."""
    return _compiled(self, method)(*args)

  def describe(self, method: Method) -> Method:
    """Gives a public method its docstring, around that of its module."""
    about = inspect.getdoc(sys.modules[method.__module__])
    method.__doc__ = (f"{_SUMMARIES[method.__name__]}, as ``{method.__name__}`` of "
                      f":obj:`scipy.stats.{self.name}`.\n\n{about}\n\n{_CONVENTIONS}\n")
    return method

  @abc.abstractmethod
  def guarded(self, method: str, *args: Array) -> Array:
    """One method, for any real arguments."""

  def differentiable(self, method: str, guarded: Formula) -> Formula:
    """`guarded`, with a derivative rule if it needs one."""
    return guarded

  def admit(self, shapes: Sequence[Array], unless: ArrayLike = False) -> Admitted:
    """Parameters keep their own shapes, so that a scalar's lgamma is taken once."""
    valid = self.valid(*shapes)
    lower, upper = self.support(*shapes)
    usable = valid if unless is False else valid & jnp.logical_not(unless)
    if self.limit:
      reached, point = self.limit(*shapes)
      at = jnp.asarray(point, shapes[0].dtype)
      lower, upper = where(reached, at, lower), where(reached, at, upper)
      usable &= ~reached
    safe = [where(usable, shape, stand_in)
            for shape, stand_in in zip(shapes, self.stand_in, strict=True)]
    return Admitted(safe, valid, usable, lower, upper)


@functools.cache
def _compiled(distribution: Distribution, method: str) -> Formula:
  guarded = functools.partial(distribution.guarded, method)
  # Closed forms take a complex step, as in stock. The others raise in a real-only primitive.
  formula = distribution.differentiable(method, guarded)
  return public(f"{distribution.name}.{method}", formula, on_complex=guarded,
                strong=method in distribution.strong)


def beyond(method: str, z: Array, upper: End) -> Array:
  """The value of a density or tail outside the support, and NaN at a NaN."""
  never, always = (-np.inf, 0.) if method.startswith("log") else (0., 1.)
  result = lax.full_like(z, always if method.endswith("sf") else never)
  if method.endswith(("cdf", "sf")):
    result = where(z >= upper, never if method.endswith("sf") else always, result)
  return where(jnp.isnan(z), lax.stop_gradient(z), result)


def finite(end: End, like: Array) -> End:
  """`end`, or for an infinite one the last float before it."""
  if isinstance(end, float):
    return min(max(end, -largest(like)), largest(like))
  return jnp.clip(jnp.asarray(end, like.dtype).real, -largest(like), largest(like))


def shares(method: str, q: Array) -> tuple[Array, Array]:
  """The probabilities below and above a quantile. The smaller one is exact."""
  return (q, 1 - q) if method == "ppf" else (1 - q, q)
