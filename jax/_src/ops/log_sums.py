"""`logsumexp` and `log_softmax`, accurate where one term dominates.

The largest terms are 1 after the shift. They are counted apart, so that the others
are not rounded away:

  log_softmax(jnp.array([0., -60.]))[0]  # -8.8e-27; stock's is 0
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from jax._src import api, dtypes, lax, traceback_util
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.numpy.reductions import Axis
from jax._src.numpy.util import ensure_arraylike, promote_args_inexact
from jax._src.scipy.kernels.elementary import at_most, largest
from jax._src.scipy.kernels.pointwise import Formula
from jax._src.scipy.special_guards.wrapping import with_stock_rule
from jax._src.scipy.undefined import nan_where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def _has_digits_to_keep(x: Array) -> bool:
  return x.dtype in (np.float32, np.float64)


def guard_log_softmax(stock: Formula) -> Formula:
  @api.jit(static_argnames=("axis",))
  @functools.wraps(stock, updated=())
  def log_softmax(x: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array:
    x = ensure_arraylike("log_softmax", x)
    if not _has_digits_to_keep(x):
      return stock(x, axis, where)
    reduce = dict[str, Any](axis=axis, where=where, keepdims=True)
    peak = lax.stop_gradient(jnp.max(x, initial=-np.inf, **reduce))
    if where is not None:  # A row may be masked whole.
      x, peak = jnp.where(where, x, -np.inf), jnp.where(jnp.any(where, **reduce), peak, 0)
    shifted = x - peak
    top = (shifted == 0).astype(x.dtype)
    rest = jnp.sum(lax.exp(shifted) - top, **reduce) + (jnp.maximum(jnp.sum(top, **reduce), 1) - 1)
    result = shifted - lax.log1p(rest)
    return result if where is None else jnp.where(where, result, -np.inf)

  return log_softmax


def guard_logsumexp(stock: custom_jvp[Any]) -> custom_jvp[Any]:
  """With weights, stock's rule differentiates the value, so it follows this one."""
  def logsumexp(a: ArrayLike, axis: Axis = None, b: ArrayLike | None = None,
                keepdims: bool = False, return_sign: bool = False,
                where: ArrayLike | None = None) -> Array | tuple[Array, Array]:
    x, *weights = promote_args_inexact("logsumexp", *([a] if b is None else [a, b]))
    if dtypes.issubdtype(x.dtype, np.complexfloating):
      return stock.fun(a, axis, b, keepdims, return_sign, where)
    log, sign = _signed_logsumexp(x, weights[0] if weights else None, axis, keepdims, where)
    if return_sign:
      return log, sign
    return log if b is None else jnp.where(sign < 0, nan_where(sign < 0, log), log)

  return with_stock_rule(stock, logsumexp)


def _signed_logsumexp(a: Array, b: Array | None, axis: Axis, keepdims: bool,
                      where: ArrayLike | None) -> tuple[Array, Array]:
  if where is not None:
    a = jnp.where(where, a, -np.inf)
    b = b if b is None else jnp.where(where, b, 0)
  live = a if b is None else jnp.where(b == 0, -np.inf, a)
  peak = lax.stop_gradient(jnp.max(live, axis, initial=-np.inf, keepdims=True))
  peak = jnp.where(jnp.isfinite(peak), peak, 0)
  top = (live == peak).astype(a.dtype)
  if b is None:
    rest, count = lax.exp(a - peak) - top, top
  else:
    # A term of weight 0 adds nothing, but has a slope in that weight, which must stay finite.
    idle = at_most(jnp.where(jnp.isfinite(a), a, -np.inf) - peak, math.log(largest(a)) - 1)
    rest, count = b * (lax.exp(jnp.where(b == 0, idle, a - peak)) - top), b * top
  rest, count = (jnp.sum(x, axis, keepdims=keepdims) for x in (rest, count))
  total, near_one = count + rest, (count == 1) & (rest > -.5)
  log = jnp.where(near_one, lax.log1p(jnp.where(near_one, rest + (count - 1), 0)),
                  lax.log(jnp.abs(total)))
  return log + peak.reshape(log.shape), lax.sign(total)
