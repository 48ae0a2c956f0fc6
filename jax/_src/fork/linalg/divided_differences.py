"""Divided differences of a user's function, which keep their digits where points meet.

A quotient of differences cancels where its points are close. The mean of the derivative between
them does not, but is wrong where they are far apart. What is close depends on the function, so both
are computed, and the mean is taken where the quotient cannot tell it from the truth.

`f` works on each entry of a vector as long as `x`.
"""

from __future__ import annotations

import numpy as np
from jax._src import api, dtypes
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function
from jax._src.numpy.lax_numpy import diagonal
from jax._src.typing import Array


def derivative(f: Function, direction: complex = 1) -> Function:
  return lambda x: api.jvp(f, (x,), (jnp.full_like(x, direction),))[1]


def _best(mean: Array, rough_mean: Array, ends: tuple[Array, Array], gap: Array,
          points: Array, radius: Array, rounding: float) -> Array:
  """The mean or (ends[1] - ends[0]) / gap. `points` is their size, and `radius` that of all."""
  difference, size = ends[1] - ends[0], jnp.abs(ends[0]) + jnp.abs(ends[1])
  mismatch = jnp.abs(mean * gap - difference)
  agrees = mismatch <= 8 * rounding * (size + points * jnp.abs(mean))
  # The function may round worse than its size suggests, as log(1 + x) does near 0.
  loose = float(dtypes.finfo(gap.dtype).eps) ** .5
  has_converged = ((jnp.abs(mean - rough_mean) < loose * jnp.abs(mean))
                   & (mismatch <= loose * (size + radius * jnp.abs(mean))))
  use_mean = (gap == 0) | (jnp.isfinite(mean) & (agrees | has_converged))
  return jnp.where(use_mean, mean, difference / jnp.where(use_mean, 1, gap))


def first(f: Function, x: Array) -> Array:
  """f[x_i, x_j]. The mean is by Gauss's rule of three points."""
  gap, middle = x[None, :] - x[:, None], (x[None, :] + x[:, None]) / 2
  slope_at = lambda offset: api.vmap(derivative(f))(middle + offset * gap)
  centre, values, sizes = slope_at(0), f(x), jnp.abs(x)
  mean = (8 * centre + 5 * (slope_at(-.15 ** .5) + slope_at(.15 ** .5))) / 18
  return _best(mean, centre, (values[:, None], values[None, :]), gap,
               sizes[:, None] + sizes[None, :], sizes.max(), float(dtypes.finfo(x.dtype).eps))


def second(f: Function, x: Array) -> Array:
  """f[x_i, x_j, x_k]. The mean is over the midpoints of the triangle's sides."""
  curvature = api.vmap(derivative(derivative(f)))((x[None, :] + x[:, None]) / 2)
  slopes, corners = first(f, x), diagonal(curvature)
  pairs = lambda y: (y[None, :, :], y[:, None, :], y[:, :, None])  # Without i, j and k.
  singles = lambda y: (y[:, None, None], y[None, :, None], y[None, None, :])
  (a, b, c), (no_a, no_b, no_c) = singles(x), pairs(slopes)
  # Of the three quotients, the one over the widest gap.
  ab, bc, ca = jnp.abs(b - a), jnp.abs(c - b), jnp.abs(a - c)
  widest = lambda of_ab, of_bc, of_ca: jnp.where((ab >= bc) & (ab >= ca), of_ab,
                                                 jnp.where(bc >= ca, of_bc, of_ca))
  total = lambda three: three[0] + three[1] + three[2]
  ends = widest(no_b, no_c, no_a), widest(no_a, no_b, no_c)
  return _best(total(pairs(curvature)) / 6, total(singles(corners)) / 6, ends,
               widest(b - a, c - b, a - c), total(singles(jnp.abs(x))), jnp.abs(x).max(),
               float(np.power(dtypes.finfo(x.dtype).eps, 6 / 7)))
