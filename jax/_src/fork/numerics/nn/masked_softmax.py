"""softmax and log_softmax of a row that `where` masks whole, without the NaN of `-inf - -inf`.

  jax.nn.softmax(x, where=jnp.array([[True], [False]]))

The results are stock's: 0 or -inf in such a row. Without a mask, stock's code runs.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import dtypes, lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.base.hooks import inside_its_jit
from jax._src.fork.numerics.kernels.wrapping import with_stock_rule
from jax._src.typing import Array, ArrayLike

Softmax = Callable[..., Array]


def _of_masked_rows(stock: Softmax, log: bool) -> Softmax:
  @functools.wraps(stock)
  def softmax(x: ArrayLike, axis: Any = -1, where: ArrayLike | None = None) -> Array:
    if where is None or jnp.result_type(where) != np.bool_ or not _has_infinity(x):
      return stock(x, axis, where)
    # A peak of -inf then marks the masked rows, at the cost of no further reduction.
    floored = jnp.maximum(lax.stop_gradient(x), dtypes.finfo(jnp.result_type(x)).min)
    peak = jnp.max(floored, axis, where=where, initial=-np.inf, keepdims=True)
    empty = peak == -np.inf
    shifted = jnp.where(where, x, -np.inf) - jnp.where(empty, 0, peak)
    terms = lax.exp(shifted)
    total = jnp.where(empty, 1, jnp.sum(terms, axis, where=where, keepdims=True))
    if log:
      return jnp.where(where, shifted - lax.log(total), -np.inf)
    return jnp.where(where, terms / total, 0)

  return softmax


def _has_infinity(x: ArrayLike) -> bool:
  dtype = jnp.result_type(x)
  return dtypes.issubdtype(dtype, np.floating) and dtypes.supports_inf(dtype)


def softmax_of_masked_rows(stock: Softmax) -> Softmax:
  return _of_masked_rows(stock, log=False)


def custom_softmax_of_masked_rows(stock: custom_jvp[Array]) -> Softmax:
  return with_stock_rule(stock, softmax_of_masked_rows(stock.fun))


def log_softmax_of_masked_rows(stock: Softmax) -> Softmax:
  return inside_its_jit(_of_masked_rows, stock, True)
