"""Divided differences of a user's function, which keep their digits where points meet.

A quotient of differences cancels where its points are close. The mean of the derivative between
them does not, but is wrong where they are far apart. What is close depends on the function, so both
are computed, and the mean is taken where the quotient cannot tell it from the truth.

`f` works on each entry of a vector as long as `x`.
"""

from __future__ import annotations

from jax._src import api, dtypes
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function
from jax._src.typing import Array


def derivative(f: Function, direction: complex = 1) -> Function:
  return lambda x: api.jvp(f, (x,), (jnp.full_like(x, direction),))[1]


def _best(mean: Array, rough_mean: Array, ends: tuple[Array, Array], gap: Array,
          points: Array, radius: Array) -> Array:
  """The mean or (ends[1] - ends[0]) / gap. `points` is their size, and `radius` that of all."""
  difference, size = ends[1] - ends[0], jnp.abs(ends[0]) + jnp.abs(ends[1])
  mismatch = jnp.abs(mean * gap - difference)
  eps = float(dtypes.finfo(gap.dtype).eps)
  agrees = mismatch <= 4 * eps * (size + points * jnp.abs(mean))
  # The function may round worse than its size suggests, as log(1 + x) does near 0.
  loose = eps ** .5
  has_converged = ((jnp.abs(mean - rough_mean) < loose * jnp.abs(mean))
                   & (mismatch <= loose * (size + radius * jnp.abs(mean))))
  use_mean = (gap == 0) | (jnp.isfinite(mean) & (agrees | has_converged))
  return jnp.where(use_mean, mean, difference / jnp.where(gap == 0, 1, gap))


def first(f: Function, x: Array) -> Array:
  """f[x_i, x_j]. The mean is by Gauss's rule of three points."""
  gap, middle = x[None, :] - x[:, None], (x[None, :] + x[:, None]) / 2
  slope_at = lambda offset: api.vmap(derivative(f))(middle + offset * gap)
  centre, values, sizes = slope_at(0), f(x), jnp.abs(x)
  mean = (8 * centre + 5 * (slope_at(-.15 ** .5) + slope_at(.15 ** .5))) / 18
  return _best(mean, centre, (values[:, None], values[None, :]), gap,
               sizes[:, None] + sizes[None, :], sizes.max())


def _turns(table: Array) -> tuple[Array, Array, Array]:
  """Its entries at [i, j, k], [j, k, i] and [k, i, j]."""
  return table, table.transpose(2, 0, 1), table.transpose(1, 2, 0)


def second(f: Function, x: Array) -> Array:
  """f[x_i, x_j, x_k]. The mean over their triangle is by Radon's rule of seven points."""
  a, b, c = x[:, None, None], x[None, :, None], x[None, None, :]
  curvature = api.vmap(api.vmap(derivative(derivative(f))))
  half_at = lambda share: curvature(c + share * ((a - c) + (b - c))) / 2
  centre = half_at(1 / 3)
  near, far = ((155 + root) / 1200 * half_at((6 + root) / 21) for root in (-15 ** .5, 15 ** .5))
  around = _turns(near + far)
  slopes = first(f, x)
  over_ab = _turns(_best(
      9 / 40 * centre + around[0] + around[1] + around[2], centre,
      (slopes[:, None, :], slopes[None, :, :]), b - a, abs(a) + abs(b) + abs(c), abs(x).max()))
  # The quotient over the widest gap. Whole ones are chosen, since XLA may round a tie both ways.
  ab, bc, ca = abs(b - a), abs(c - b), abs(a - c)
  return jnp.where((ab >= bc) & (ab >= ca), over_ab[0], jnp.where(bc >= ca, over_ab[1], over_ab[2]))
