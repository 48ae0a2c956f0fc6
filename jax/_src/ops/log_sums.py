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
from jax._src.numpy.reductions import Axis, _reduction_dims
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
      x, peak = jnp.where(where, x, -np.inf), jnp.where(peak == -np.inf, 0, peak)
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
    return log if b is None else nan_where(sign < 0, log)

  return with_stock_rule(stock, logsumexp)


def _signed_logsumexp(a: Array, b: Array | None, axis: Axis, keepdims: bool,
                      where: ArrayLike | None) -> tuple[Array, Array]:
  if where is not None:
    a = jnp.where(where, a, -np.inf)
    b = b if b is None else jnp.where(where, b, 0)
  live = a if b is None else jnp.where(b == 0, -np.inf, a)
  peak = lax.stop_gradient(jnp.max(live, axis, initial=-np.inf, keepdims=True))
  peak = jnp.where(jnp.isfinite(peak), peak, 0)
  top, terms = (live == peak).astype(a.dtype), lax.exp(live - peak)
  if b is None:
    rest, count = terms - top, top
  else:
    top = jnp.where(jnp.isinf(b), 0, top)
    rest, count = b * (terms - top), jnp.where(top == 1, b, 0)
  rest, count = (jnp.sum(x, axis, keepdims=True) for x in (rest, count))
  total, near_one = count + rest, (count == 1) & (rest > -.5)
  log = peak + jnp.where(near_one, lax.log1p(jnp.where(near_one, rest + (count - 1), 0)),
                         lax.log(jnp.abs(total)))
  if b is not None:
    log += lax.log1p(lax.sign(total) * _idle_share(a, b, log, axis))
  if keepdims:
    return log, lax.sign(total)
  axes, _ = _reduction_dims(live, axis)
  return lax.squeeze(log, axes), lax.squeeze(lax.sign(total), axes)


def _idle_share(a: Array, b: Array, log: Array, axis: Axis) -> Array:
  """The terms of weight 0, over the rest. That is 0, but has a slope in those weights."""
  idle = (b == 0) & jnp.isfinite(a) & jnp.isfinite(log)
  # The slope may meet a zero, so it must stay finite, even times a cotangent.
  ceiling = .8 * math.log(largest(a))
  ratio = lax.exp(at_most(jnp.where(idle, a, 0) - jnp.where(idle, log, 0), ceiling))
  return jnp.sum(jnp.where(idle, b, 0) * ratio, axis, keepdims=True)
