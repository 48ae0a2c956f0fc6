"""`expm` keeps its digits: it scales the matrix into the range of its Padé approximant.

  expm(jnp.array([[0., -7.75], [7.75, 0.]]))  # A rotation to 1e-6; stock's is off by 1e-2

Each squaring that undoes the scaling doubles the error. So a matrix whose norm is large only
because of its units is first balanced, by a diagonal similarity in powers of 2, which is exact.
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import api, dtypes, lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.fork.linalg.matrices import precise
from jax._src.numpy.util import promote_dtypes_inexact
from jax._src.typing import Array, ArrayLike

# The largest 1-norm at which the highest approximant is exact to rounding (Higham 2005), by bits.
_PADE_RANGE = {32: 3.925724783138660, 64: 5.371920351148152}
# Undoing the balance multiplies some errors by the largest factor. So it must shrink the largest
# entry 8 times, and by a 16th of that factor. Along a triangular chain the factors multiply, and
# would magnify terms that the approximant drops.
_LEAST_GAIN, _MOST_EXCESS = 8, 16
_MAX_SWEEPS = 32


@functools.partial(custom_jvp, nondiff_argnums=(2,))
@precise
def _squared(r: Array, times: Array, most: int) -> Array:
  step = lambda state: (state[0] @ state[0], state[1] - 1)
  return lax.while_loop(lambda state: state[1] > 0, step, (r, times))[0]


@_squared.defjvp
def _squared_jvp(most: int, primals: Any, tangents: Any) -> Any:
  """Stock's loop always takes the `most` steps. That is slower, but cheaper to reverse."""
  from jax._src.scipy import linalg  # It imports this module.

  return api.jvp(lambda r: linalg._squaring(r, primals[1], most), primals[:1], tangents[:1])


def _ratios(units: Array) -> Array:
  return units[None, :] * (1 / units)[:, None]


def _balancing_units(a: Array) -> Array:
  """The d for which each row of a[i, j] d[j] / d[i] is about as large as its column, or ones."""
  info, peak = dtypes.finfo(a.dtype), jnp.abs(a).max(initial=0)
  limit = info.maxexp // 4

  def sweep(state: Any) -> Any:
    _, exponents, _, count = state
    units = 2 ** exponents
    sizes = jnp.abs(a) * _ratios(units)
    needed = jnp.maximum(_LEAST_GAIN, _ratios(units).max(initial=0) / _MOST_EXCESS)
    # Sums below 1 need no squaring, so nothing is gained by shrinking them.
    rows, columns = (jnp.log2(jnp.minimum(1 + sizes.sum(axis), info.max)) for axis in (1, 0))
    # Half the step that would be best for one row, since all move at once.
    moved = jnp.clip(exponents + jnp.round((rows - columns) / 4), -limit, limit)
    return (jnp.where(needed * sizes.max(initial=1) < peak, units, 1), moved,
            (moved != exponents).any() & (count < _MAX_SWEEPS), count + 1)

  zeros = jnp.zeros_like(a.real.sum(0))
  start = zeros + 1, zeros, peak > _LEAST_GAIN, jnp.ones_like(peak)
  return lax.while_loop(lambda state: state[2], sweep, start)[0]


def _expm(stock: Function) -> Function:
  @functools.wraps(stock)
  def wrapper(A: ArrayLike, *, max_squarings: int = 16, **options: Any) -> Array:
    a, = promote_dtypes_inexact(A)
    limit = _PADE_RANGE.get(dtypes.finfo(a.dtype).bits)
    if a.ndim != 2 or a.shape[0] != a.shape[1] or not limit:
      # Stock refuses it, or maps this function over the stack.
      return stock(a, max_squarings=max_squarings, **options)
    units = _balancing_units(lax.stop_gradient(a))
    a *= _ratios(units).astype(a.dtype)
    # Stock rounds this down. One more is allowed, so every matrix that it accepts still is.
    norm, most = jnp.abs(lax.stop_gradient(a)).sum(0).max(initial=0), max_squarings + 1
    times = jnp.ceil(jnp.log2(jnp.maximum(norm / limit, 1)))
    times = jnp.where(times <= most, times, 0)  # Left unscaled, it gets stock's NaN.
    times = lax.lax.optimization_barrier(times)  # Both uses must see it rounded the same way.
    # It needs no squaring, but with jit disabled stock's loop cannot be empty.
    root = stock(a * (2 ** -times).astype(a.dtype), max_squarings=min(max_squarings, 1), **options)
    return _squared(root, times, most) * _ratios(1 / units).astype(a.dtype)
  return wrapper


expm = functools.partial(inside_its_jit, _expm)
