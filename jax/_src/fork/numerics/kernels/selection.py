"""`where`, for formulas that call it many times."""

from __future__ import annotations

from jax._src import api
from jax._src.numpy import util
from jax._src.typing import Array, ArrayLike


@api.jit(inline=api.Inline.JAX_EARLY)
def where(mask: ArrayLike, x: ArrayLike, y: ArrayLike) -> Array:
  """Each `jnp.where` is lowered as a function, which can take longer than all the arithmetic."""
  return util._where.__wrapped__(mask, x, y)  # type: ignore[attr-defined]
