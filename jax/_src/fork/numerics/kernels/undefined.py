"""The NaN that a function returns where it is undefined."""

import numpy as np
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array, DTypeLike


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
