"""The NaN that a function returns where it is undefined."""

from jax._src import lax
from jax._src import numpy as jnp
from jax._src.typing import Array


def nan_where(mask: Array, like: Array) -> Array:
  """NaN under `mask` and 0 elsewhere, in the dtype of `like`.

  It is computed, not a constant, so that checkify and jax_debug_nans report it just
  where it is real.
  """
  return lax.sqrt(jnp.where(mask, -1, lax.full_like(like, 0, shape=())))
