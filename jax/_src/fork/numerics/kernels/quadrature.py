"""Integrals of a decaying exponential, at a fixed cost.

A series or continued fraction for a tail needs more terms as the parameters grow, and
may end early at an integer parameter although its derivative goes on. A Gauss rule
over the stretch where the integrand matters has neither fault.
"""

import math
from collections.abc import Sequence

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.elementary import epsilon
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.fork.numerics.kernels.selection import where
from jax._src.fork.numerics.kernels.series import by_precision
from jax._src.typing import Array


def decay(exponent: Formula, parameters: Sequence[Array], slope: Array, curvature: Array,
          limit: Array | float = np.inf) -> tuple[Array, Array]:
  """Integrates exp(-exponent(s, *parameters)) from 0 to `limit`.

  The exponent rises from 0. With its `slope` and `curvature` at 0, a parabola must
  tell to within a factor of 4 where the integrand falls below the rounding error.

  Returns:
    The width of the stretch that matters, and the integrand's mean over it.
  """
  depth = 2 - math.log(epsilon(slope))
  slope, curvature, end, fixed = lax.stop_gradient((slope, curvature, limit, parameters))
  rate = jnp.maximum(slope, math.sqrt(depth / 2) * lax.sqrt(curvature))
  guess = depth / jnp.maximum(rate, epsilon(rate))

  def narrow(width: Array, factor: Array) -> tuple[Array, None]:
    trial = width * factor
    return where(exponent(trial, *fixed) >= depth, trial, width), None

  factors = 2 ** -(2. ** np.arange(1, -5, -1))
  width, _ = lax.scan(narrow, jnp.minimum(4 * guess, end), jnp.asarray(factors, slope.dtype))
  width = where(width >= end, limit, width)

  def add(total: Array, point: tuple[Array, Array]) -> tuple[Array, None]:
    node, weight = point
    return total + weight * lax.exp(-exponent(node * width, *parameters)), None

  points = tuple(np.array(rule(by_precision(width, 14, 28)), width.dtype))
  return width, lax.scan(add, lax.full_like(width, 0), points)[0]


def rule(order: int) -> tuple[list[float], list[float]]:
  """The nodes and weights of the Gauss-Legendre rule on [0, 1]."""
  nodes, weights = np.polynomial.legendre.leggauss(order)
  return ((nodes + 1) / 2).tolist(), (weights / 2).tolist()
