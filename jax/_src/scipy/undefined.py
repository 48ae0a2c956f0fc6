"""The NaN that a function returns where it is undefined."""

from jax._src import lax
from jax._src import numpy as jnp
from jax._src.typing import Array


def nan_where(mask: Array, x: Array) -> Array:
  """`x`, but NaN with a slope of 0 under `mask`.

  The NaN is computed, not a constant, so that checkify and jax_debug_nans report it
  just where it is real.
  """
  zero = lax.full_like(x.real, 0, shape=())
  return jnp.where(mask, lax.sqrt(jnp.where(mask, -1, zero)).astype(x.dtype), x)
