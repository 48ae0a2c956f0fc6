"""Functions that stock evaluates by several approximations, each on every input.

An approximation overflows or divides by 0 outside its own range, so here it gets only
inputs from that range:

  with jax.debug_nans(True), jax.disable_jit():
    sici(0.)
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels import quadrature, stirling
from jax._src.fork.numerics.kernels.edges import STEEP, infinite_slopes
from jax._src.fork.numerics.kernels.elementary import largest
from jax._src.fork.numerics.kernels.pointwise import Formula, pointwise
from jax._src.fork.numerics.kernels.selection import at_least, at_most, where
from jax._src.fork.numerics.kernels.series import horner
from jax._src.fork.numerics.kernels.wrapping import public
from jax._src.numpy.util import promote_args_inexact
from jax._src.typing import Array, ArrayLike

Pair = Callable[[Array], tuple[Array, Array]]


def clipped_sici_series(stock: Pair) -> Pair:
  return functools.wraps(stock)(lambda x: stock(at_most(x, 4.)))


def clipped_sici_rational(stock: Pair) -> Pair:
  return functools.wraps(stock)(lambda x: stock(at_least(at_most(x, min(1e9, largest(x))), 4.)))


def clipped_sici_asymptote(stock: Pair) -> Pair:
  @functools.wraps(stock)
  def asymptote(x: Array) -> tuple[Array, Array]:
    si, ci = stock(where((x < 4) | (x == np.inf), 4, x))
    return where(x == np.inf, math.pi / 2, si), where(x == np.inf, 0, ci)

  return asymptote


def clipped_owens_t(stock: Formula) -> Formula:
  """Past these bounds the function is constant, to the last digit."""
  clip = lambda x, bound: at_least(at_most(x, bound), -bound)

  @functools.wraps(stock)
  def owens_t(h: ArrayLike, a: ArrayLike) -> Array:
    h, a = promote_args_inexact("owens_t", h, a)
    return stock(clip(h, 40.), clip(a, largest(a) ** .4))

  return owens_t


def owens_t_quadrature(h: Array, a: Array) -> Array:
  """Stock's nodes are cached in float32 by a first call without x64, and stay so."""
  nodes, weights = (np.reshape(column, (1,) * a.ndim + (-1,)) for column in quadrature.rule(24))
  spread = 1 + lax.square(a[..., None] * nodes)
  integrand = lax.exp(-lax.square(h)[..., None] / 2 * spread) / spread
  return a * jnp.sum(weights * integrand, -1) / (2 * math.pi)


def _dilogarithm(u: Array) -> Array:
  """Li2(1 - exp(-u)), for |u| <= log(2)."""
  odd = [b / math.factorial(2 * k + 1) for k, b in enumerate(stirling.BERNOULLI, start=1)]
  return u * (horner(u * u, [1, *odd]) - u / 4)


def _spence(x: Array) -> Array:
  edge = (x == 0) | (x == np.inf)
  safe = where(edge, 1, x)
  log = lax.log(safe)
  # Inversion and reflection bring every argument near 1.
  outer = jnp.abs(log) > math.log(2)
  rest = lax.log1p(-where(outer, where(safe < 1, safe, 1 / jnp.maximum(safe, 1)), 0))
  series = _dilogarithm(-where(outer, rest, log))
  reflected = math.pi ** 2 / 6 + jnp.abs(log) * rest - series
  result = where(outer, where(safe < 1, reflected, -log * log / 2 - reflected), series)
  at_zero = math.pi ** 2 / 6 - infinite_slopes(x, where(x == 0, STEEP, 0))
  return where(edge, where(x == 0, at_zero, -np.inf), result)


spence = public("spence", pointwise(_spence), strong=True)
