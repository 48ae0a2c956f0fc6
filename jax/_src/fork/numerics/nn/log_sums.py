"""The slope of `logsumexp` in a weight of 0. Values are stock's.

Stock masks such a term, and so its slope:

  jax.grad(lambda b: logsumexp(jnp.zeros(2), b=b))(jnp.array([1., 0.]))  # [1, 1]; stock's is [1, 0]
"""

import functools
import math
from typing import Any

import numpy as np
from jax._src import api, dtypes, lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.numerics.kernels.elementary import largest
from jax._src.fork.numerics.kernels.selection import nan_where
from jax._src.numpy.reductions import Axis
from jax._src.numpy.util import promote_args_inexact
from jax._src.typing import Array, ArrayLike


def with_slope_at_zero_weight(logsumexp: custom_jvp[Any]) -> custom_jvp[Any]:
  stock_rule: Any = logsumexp.jvp

  def rule(axis: Axis, keepdims: bool, return_sign: bool, primals: Any, tangents: Any) -> Any:
    a, b, where = primals
    if b is None or any(dtypes.issubdtype(dtypes.dtype(x), np.complexfloating) for x in (a, b)):
      return stock_rule(axis, keepdims, return_sign, primals, tangents)

    return api.jvp(functools.partial(_weighted, axis, keepdims, return_sign, where), (a, b),
                   tangents[:2])

  logsumexp.defjvp(rule)
  return logsumexp


def _weighted(axis: Axis, keepdims: bool, return_sign: bool, where: ArrayLike | None,
              a: ArrayLike, b: ArrayLike) -> Array | tuple[Array, Array]:
  """logsumexp, in which a term of weight 0 is multiplied by that weight."""
  a, b = promote_args_inexact("logsumexp", a, b)
  if where is not None:
    a, b = jnp.where(where, a, -np.inf), jnp.where(where, b, 0)
  idle = b == 0
  live = lax.stop_gradient(jnp.where(idle, -np.inf, a))
  peak = jnp.max(live, axis, initial=-np.inf, keepdims=True)
  finite = jnp.isfinite(peak)
  peak = jnp.where(finite, peak, 0)
  # The slope in a weight of 0 may meet a zero, so it must stay finite, even times a cotangent.
  ceiling, shifted = .8 * math.log(largest(a)), a - peak
  capped = jnp.where(a < np.inf, lax.full_like(a, ceiling, shape=()), -np.inf)
  powers = lax.exp(jnp.where(idle & ~(finite & (shifted < ceiling)), capped, shifted))
  # The slope is a power over the total, so a small total lowers the cap.
  size = jnp.abs(jnp.sum(lax.stop_gradient(b * powers), axis, keepdims=True))
  cap = math.exp(ceiling) * size
  total = jnp.sum(b * jnp.where(idle & (size > 0) & (powers > cap), cap, powers), axis,
                  keepdims=keepdims)
  log, sign = lax.log(jnp.abs(total)) + peak.reshape(total.shape), lax.sign(total)
  return (log, sign) if return_sign else nan_where(sign < 0, log)
