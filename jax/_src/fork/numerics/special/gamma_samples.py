"""The slope of a `random.loggamma` sample in its shape, where the sample itself underflows.

  jax.grad(lambda a: jax.random.loggamma(key, a))(1e-3)

A sample x moves so that its cdf stays the same. Near 0 the cdf is x^a / Gamma(a + 1), so log x has
the slope (digamma(a + 1) - log x) / a. Stock takes the slope at the smallest normal x instead.
"""

import functools
import math
from typing import Any

import numpy as np
from jax._src import dtypes, lax
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function
from jax._src.typing import Array


def with_slope_in_log_space(stock: Function) -> Function:
  @functools.wraps(stock)
  def _gamma_grad(sample: Array, a: Array, *, log_space: bool, **params: Any) -> Array:
    if not log_space:
      return stock(sample, a, log_space=log_space, **params)
    wide = np.float64 if sample.dtype == np.float64 else np.float32
    log_x = lax.convert_element_type(sample, wide)
    a = jnp.broadcast_to(lax.convert_element_type(a, wide), log_x.shape)
    edge = math.log(dtypes.finfo(wide).eps)  # The formula's relative error is about x.
    tiny = (log_x < edge) & (a > 0)
    near_zero = (lax.digamma(a + 1) - log_x) / a
    slope = jnp.where(tiny, near_zero,
                      stock(jnp.where(tiny, edge, log_x), a, log_space=log_space, **params))
    # In beta and dirichlet such a sample has a weight of 0, which an infinity would turn into NaN.
    largest = float(dtypes.finfo(sample.dtype).max)
    return lax.convert_element_type(jnp.where(slope > largest, largest, slope), sample.dtype)
  return _gamma_grad
