"""Selects by masks: one of two formulas, a bound, or the NaN of an undefined result."""

import functools
import operator
from typing import Any

import numpy as np
from jax._src import api
from jax._src.numpy import util
from jax._src.typing import Array, ArrayLike, DTypeLike


@api.jit(inline=api.Inline.JAX_EARLY)
def where(mask: ArrayLike, x: ArrayLike, y: ArrayLike) -> Array:
  """Each `jnp.where` is lowered as a function, which can take longer than all the arithmetic."""
  return util._where.__wrapped__(mask, x, y)  # type: ignore[attr-defined]


def all_of(*masks: Any) -> Any:
  """Their conjunction. Masks that are known to hold cost nothing."""
  return functools.reduce(operator.and_, [mask for mask in masks if mask is not True] or [True])


def nan_or_zero(mask: Array, dtype: DTypeLike) -> Array:
  """NaN under `mask`, and otherwise 0.

  The NaN is computed, not a constant, so that checkify and jax_debug_nans report it
  just where it is real.
  """
  # XLA would keep the result of a costlier operation, such as sqrt(-1), in an array of its own.
  infinity = where(mask, np.inf, np.zeros((), dtype))
  return infinity - infinity


def nan_where(mask: Array, x: Array) -> Array:
  """`x`, but a computed NaN with a slope of 0 under `mask`."""
  return where(mask, nan_or_zero(mask, x.real.dtype).astype(x.dtype), x)


def at_most(x: Array, bound: float) -> Array:
  """The minimum. Unlike `minimum`, it selects tangents, which may be infinite."""
  return where(x > bound, bound, x)


def at_least(x: Array, bound: float) -> Array:
  return where(x < bound, bound, x)
