"""Spherical harmonics that broadcast, and have a slope at the poles.

The recurrence runs on sin(theta) itself. As sqrt(1 - cos(theta) ** 2) it has the
slope 0 / 0 at a pole, and no digits near one.
"""

import functools
import math

import numpy as np
from jax._src import api, core, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.fork.numerics.kernels.selection import nan_where, where
from jax._src.numpy.util import promote_args_inexact
from jax._src.typing import Array


def broadcasting_sph_harm_y(stock: Formula) -> Formula:
  @functools.wraps(stock)
  def sph_harm_y(n: Array, m: Array, theta: Array, phi: Array, diff_n: int | None = None,
                 n_max: int | None = None) -> Array:
    highest = n if n_max is None else n_max
    if diff_n is not None or not core.is_concrete(highest):
      return stock(n, m, theta, phi, diff_n, n_max)  # Raises.
    return _harmonic(n, m, theta, phi, int(np.max(highest, initial=0)))

  return sph_harm_y


@api.jit(static_argnums=4)
def _harmonic(n: Array, m: Array, theta: Array, phi: Array, n_max: int) -> Array:
  theta, phi = promote_args_inexact("sph_harm_y", theta, phi)
  n, m, theta, phi = jnp.broadcast_arrays(jnp.asarray(n, theta.dtype), jnp.asarray(m, theta.dtype),
                                          theta, phi)
  order, cos = jnp.abs(m), lax.cos(theta)
  # |sin|, with the slope from within [0, pi] at both poles.
  sin = where(theta % (2 * math.pi) > math.pi, -1, 1) * lax.sin(theta)

  def raise_degree(pair: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], None]:
    before, p = pair
    climbing = k > order
    lower = where(climbing, order, 0)
    rise = lax.sqrt((4 * k * k - 1) / ((k - lower) * (k + lower)))
    fall = lax.sqrt((k - 1 - lower) * (k - 1 + lower) / jnp.abs(4 * (k - 1) ** 2 - 1))
    new = where(climbing, rise * (cos * p - fall * before), -lax.sqrt(1 + .5 / k) * sin * p)
    return (where(climbing, p, 0), where(k <= n, new, p)), None

  start = lax.full_like(theta, 0), lax.full_like(theta, math.sqrt(.25 / math.pi))
  (_, p), _ = lax.scan(raise_degree, start, lax.iota(theta.dtype, n_max) + 1)
  p = where(order > n, 0, where((m < 0) & (order % 2 == 1), -p, p))
  p = nan_where(n > n_max, p)
  return lax.complex(p * lax.cos(m * phi), p * lax.sin(m * phi))
