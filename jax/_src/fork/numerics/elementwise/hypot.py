"""`hypot` at the origin and at infinity, where stock divides 0 by 0 or inf by inf.

  jax.grad(jnp.hypot)(0., 0.)  # 0, a subgradient
"""

import functools
from collections.abc import Callable

import numpy as np
from jax._src import api, dtypes
from jax._src.numpy import ufuncs
from jax._src.numpy.util import _where, promote_args_inexact
from jax._src.typing import Array, ArrayLike


def hypot_with_limits(stock: Callable[..., Array]) -> Callable[..., Array]:
  @api.jit
  @functools.wraps(stock, updated=())
  def hypot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    x1, x2 = promote_args_inexact("hypot", x1, x2)
    if dtypes.issubdtype(x1.dtype, np.complexfloating):
      return stock(x1, x2)  # Raises.
    origin, far1, far2 = (x1 == 0) & (x2 == 0), ufuncs.isinf(x1), ufuncs.isinf(x2)
    special = origin | far1 | far2
    limit = _where(origin, 0, abs(_where(far1, x1, x2)))
    return _where(special, limit, stock(_where(special, 1, x1), _where(special, 1, x2)))

  return hypot
