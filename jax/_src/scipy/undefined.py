"""The NaN that a function returns where it is undefined."""

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.typing import Array


def nan_where(mask: Array, x: Array) -> Array:
  """`x`, but NaN with a slope of 0 under `mask`.

  The NaN is computed, not a constant, so that checkify and jax_debug_nans report it
  just where it is real.
  """
  # XLA would keep the result of a costlier operation, such as sqrt(-1), in an array of its own.
  infinity = jnp.where(mask, np.inf, lax.full_like(x.real, 0, shape=()))
  return jnp.where(mask, (infinity - infinity).astype(x.dtype), x)
