"""softmax and log_softmax of a row that `where` masks whole, without the NaN of `-inf - -inf`.

  jax.nn.softmax(x, where=jnp.array([[True], [False]]))

Such a row is computed on zeros, unmasked, and then set to 0 or -inf as on stock.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import numpy as jnp
from jax._src import traceback_util
from jax._src.inside_jit import inside_its_jit
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def _guard_empty_rows(stock: Callable[..., Array], masked: float) -> Callable[..., Array]:
  @functools.wraps(stock)
  def guarded(x: ArrayLike, axis: Any = -1, where: ArrayLike | None = None) -> Array:
    if where is None or jnp.result_type(where) != np.bool_:
      return stock(x, axis, where)
    # Along the axes where it is shared, the mask stays small.
    rank = max(np.ndim(x), np.ndim(where))
    where = jnp.expand_dims(where, range(rank - np.ndim(where)))
    live = jnp.any(where, axis, keepdims=True)
    return jnp.where(live, stock(jnp.where(live, x, 0), axis, where | ~live), masked)
  return guarded


def guard_softmax(stock: Callable[..., Array]) -> Callable[..., Array]:
  return _guard_empty_rows(stock, 0)


def guard_log_softmax(stock: Callable[..., Array]) -> Callable[..., Array]:
  return inside_its_jit(_guard_empty_rows, stock, -np.inf)
