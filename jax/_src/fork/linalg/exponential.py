"""`expm` keeps its digits: it scales the matrix into the range of its Padé approximant.

  expm(jnp.array([[0., -7.75], [7.75, 0.]]))  # A rotation to 1e-6; stock's is off by 1e-2

Each squaring that undoes the scaling doubles the error. So a matrix whose norm is large only
because of its units is first balanced, by a diagonal similarity in powers of 2, which is exact.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax._src import dtypes, lax
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.numpy.util import promote_dtypes_inexact
from jax._src.typing import Array, ArrayLike

# The largest 1-norm at which the highest approximant is exact to rounding (Higham 2005), by bits.
_PADE_RANGE = {32: 3.925724783138660, 64: 5.371920351148152}
# Undoing the balance multiplies some errors by the largest factor. So it must shrink the largest
# entry 8 times, and by a 16th of that factor. Along a triangular chain the factors multiply, and
# would magnify terms that the approximant drops.
_LEAST_GAIN, _MOST_EXCESS = 8, 16
_MAX_SWEEPS = 32


def _approximant(stock: Function) -> Function:
  """Stock rounds the number of squarings down, where it must round up."""
  @functools.wraps(stock)
  def wrapper(a: Array) -> tuple[Array, Array, Array]:
    if (limit := _PADE_RANGE.get(dtypes.finfo(a.dtype).bits)) is None:
      return stock(a)
    norm = jnp.abs(lax.stop_gradient(a)).sum(0).max(initial=0)
    squarings = jnp.ceil(jnp.log2(jnp.maximum(norm / limit, 1)))
    numerator, denominator, more = stock(a * (2 ** -squarings).astype(a.dtype))
    return numerator, denominator, squarings + more
  return wrapper


def _balancing(sizes: Array) -> Array:
  """The factors d[j] / d[i] that make each row about as large as its column, if that pays."""
  info = dtypes.finfo(sizes.dtype)
  limit = info.maxexp // 4

  def sweep(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    exponents, _, count = state
    scaled = sizes * ratios(exponents)
    # Sums below 1 need no squaring, so nothing is gained by shrinking them.
    rows, columns = (jnp.log2(jnp.minimum(1 + scaled.sum(axis), info.max)) for axis in (1, 0))
    # Half the step that would be best for one row, since all move at once.
    moved = jnp.clip(exponents + jnp.round((rows - columns) / 4), -limit, limit)
    return moved, (moved != exponents).any() & (count < _MAX_SWEEPS), count + 1

  def ratios(exponents: Array) -> Array:
    units = 2 ** exponents
    return units[None, :] * (1 / units)[:, None]

  peak = sizes.max(initial=0)
  start = jnp.zeros_like(sizes.sum(0)), peak > _LEAST_GAIN, jnp.ones_like(peak)
  factors = ratios(lax.while_loop(lambda state: state[1], sweep, start)[0])
  needed = jnp.maximum(_LEAST_GAIN, factors.max(initial=0) / _MOST_EXCESS)
  return jnp.where(needed * (sizes * factors).max(initial=1) < peak, factors, 1)


def _expm(stock: Function) -> Function:
  @functools.wraps(stock)
  def wrapper(A: ArrayLike, *, max_squarings: int = 16, **options: Any) -> Array:
    a, = promote_dtypes_inexact(A)
    if a.ndim != 2 or a.shape[0] != a.shape[1]:  # Stock maps a stack over this function.
      return stock(a, max_squarings=max_squarings, **options)
    factors = _balancing(jnp.abs(lax.stop_gradient(a))).astype(a.dtype)
    # One more squaring, so that every matrix that stock accepts is still accepted.
    return stock(a * factors, max_squarings=max_squarings + 1, **options) * factors.T
  return wrapper


approximant = functools.partial(inside_its_jit, _approximant)
expm = functools.partial(inside_its_jit, _expm)
