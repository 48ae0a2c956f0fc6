"""The NaN that a function returns where it is undefined."""

from jax._src import lax
from jax._src import numpy as jnp
from jax._src.typing import Array


def nan_where(mask: Array, like: Array) -> Array:
  """NaN under `mask` and 0 elsewhere, in the dtype of `like`.

  It is computed, not a constant, so that checkify and jax_debug_nans report it just
  where it is real.
  """
  zero = lax.full_like(like.real, 0, shape=())
  return lax.sqrt(jnp.where(mask, -1, zero)).astype(like.dtype)
