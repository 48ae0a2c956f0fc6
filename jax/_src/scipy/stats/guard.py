"""The one place where distributions handle supports, bad parameters and infinities.

Invariant: a formula sees only valid parameters and a point strictly inside the
support. Other inputs are swapped for a stand-in before it runs, and the right
answer is selected afterwards. Selecting alone is too late, because the NaN has
been made, and `0 * NaN` carries it into the gradient:

  jax.grad(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0.))(-1.)  # NaN
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from jax._src import api, lax, traceback_util
from jax._src import numpy as jnp
from jax._src.scipy.undefined import nan_where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

# Takes z = (x - loc) / scale, the shape parameters, and scale.
Formula = Callable[..., ArrayLike]

# method: its value below and above the support
_OUTSIDE = {
    "logpdf": (-np.inf, -np.inf), "pdf": (0., 0.),
    "logcdf": (-np.inf, 0.), "cdf": (0., 1.),
    "logsf": (0., -np.inf), "sf": (1., 0.),
}


@dataclasses.dataclass(frozen=True)
class Domain:
  """Where a distribution is defined, at loc = 0 and scale = 1."""

  valid: Callable[..., Array]  # Of the shape parameters. False for NaN.
  support: Callable[..., tuple[Array | float, Array | float]]  # Of the shape parameters.
  stand_in: tuple[float, ...]  # An ordinary z, then ordinary shape parameters.


@functools.partial(api.jit, static_argnames=("domain", "method", "inside", "edge"))
def evaluate(domain: Domain, method: str, inside: Formula, edge: Formula,
             x: Array, *parameters: Array) -> Array:
  """Evaluates one method of a continuous distribution.

  Args:
    domain: the distribution's domain.
    method: "logpdf", "cdf" and so on, which fixes the values outside the support.
    inside: the formula strictly inside the support.
    edge: the formula at a finite end of the support. Elsewhere it gets z = 0.
    x: the variate.
    *parameters: the shape parameters, loc and scale, in the dtype of `x`.

  Returns:
    The value, or NaN for a NaN argument or an invalid parameter. Derivatives are
    zero there, and outside the support.
  """
  *shapes, loc, scale = parameters
  lower, upper = domain.support(*shapes)
  valid = domain.valid(*shapes)
  offset = x - loc
  position = lax.stop_gradient(offset) / lax.stop_gradient(jnp.where(scale > 0, scale, 1))

  undefined = ~(valid & (scale > 0)) | jnp.isnan(position)
  # An infinite scale or an empty support leaves no density at any finite point.
  usable_scale, usable_shapes = (scale > 0) & (scale < np.inf), valid & (lower < upper)
  covered = usable_scale & usable_shapes & jnp.isfinite(position)
  covered &= ~((lower == 0) & (offset < 0))  # The division may have underflowed to -0.
  is_inside = covered & (lower < position) & (position < upper)
  on_edge = covered & ((position == lower) | (position == upper))

  # Parameters keep their own shapes, so that a scalar's lgamma is taken once.
  z_stand_in, *shape_stand_ins = domain.stand_in
  shapes = [jnp.where(usable_shapes, shape, stand_in)
            for shape, stand_in in zip(shapes, shape_stand_ins, strict=True)]
  scale = jnp.where(usable_scale, scale, 1)

  def apply(formula: Formula, mask: Array, stand_in: float) -> ArrayLike:
    z = jnp.where(mask, offset, stand_in) / jnp.where(mask, scale, 1)
    return formula(z, *shapes, scale)

  below, above = (lax.full_like(position, fill, shape=()) for fill in _OUTSIDE[method])
  result = jnp.where(position >= upper, above, below)
  result = jnp.where(on_edge, apply(edge, on_edge, 0.), result)
  result = jnp.where(is_inside, apply(inside, is_inside, z_stand_in), result)
  return jnp.where(undefined, nan_where(undefined, result), result)


def log_probability(p: Array) -> Array:
  """log(p). Where p has underflowed it is -inf, with slope 0 and not 0 / 0."""
  return jnp.where(p == 0, -np.inf, lax.log(jnp.where(p == 0, 1, p)))
