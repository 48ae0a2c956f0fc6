"""The slope of `logsumexp` in a weight of 0. Values are stock's.

Stock masks such a term, and so its slope:

  jax.grad(lambda b: logsumexp(jnp.zeros(2), b=b))(jnp.array([1., 0.]))  # [1, 1]; stock's is [1, 0]
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from jax._src import api, dtypes, lax, traceback_util
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.numpy.reductions import Axis
from jax._src.numpy.util import promote_args_inexact
from jax._src.scipy.kernels.elementary import at_most, largest
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def with_slope_at_zero_weight(logsumexp: custom_jvp[Any]) -> custom_jvp[Any]:
  stock_rule: Any = logsumexp.jvp

  def rule(axis: Axis, keepdims: bool, return_sign: bool, primals: Any, tangents: Any) -> Any:
    a, b, where = primals
    if b is None or any(dtypes.issubdtype(dtypes.dtype(x), np.complexfloating) for x in (a, b)):
      return stock_rule(axis, keepdims, return_sign, primals, tangents)

    def with_idle_terms(a: ArrayLike, b: ArrayLike) -> Any:
      log, sign = logsumexp.fun(a, axis, b, True, True, where)
      idle = lax.log1p(sign * _idle_share(a, b, log, axis, where))
      result = logsumexp.fun(a, axis, b, keepdims, return_sign, where)
      if return_sign:
        return result[0] + idle.reshape(result[0].shape), result[1]
      return result + idle.reshape(result.shape)

    return api.jvp(with_idle_terms, (a, b), tangents[:2])

  logsumexp.defjvp(rule)
  return logsumexp


def _idle_share(a: ArrayLike, b: ArrayLike, log: Array, axis: Axis,
                where: ArrayLike | None) -> Array:
  """The terms of weight 0, over the rest. That is 0, but has a slope in those weights."""
  a, b = promote_args_inexact("logsumexp", a, b)
  idle = (b == 0) & jnp.isfinite(a) & jnp.isfinite(log)
  if where is not None:
    idle = jnp.logical_and(idle, where)
  # The slope may meet a zero, so it must stay finite, even times a cotangent.
  ceiling = .8 * math.log(largest(a))
  ratio = lax.exp(at_most(jnp.where(idle, a, 0) - jnp.where(idle, log, 0), ceiling))
  return jnp.sum(jnp.where(idle, b, 0) * ratio, axis, keepdims=True)
