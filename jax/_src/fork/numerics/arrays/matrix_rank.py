"""The `rtol` of `matrix_rank` is relative to the largest singular value. `tol` stays absolute.

  jnp.linalg.matrix_rank(jnp.diag(jnp.array([100., 5., .5])), rtol=.01)  # 2; stock's is 3

So does a tolerance given by position, which in NumPy is `tol`.
"""

import functools
from typing import Any

import numpy as np
from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.typing import Array, ArrayLike


def _relative(stock: Function) -> Function:
  @functools.wraps(stock)
  def matrix_rank(M: ArrayLike, *args: Any, **options: Any) -> Array:
    from jax._src import numpy as jnp
    from jax._src.numpy import linalg, util

    rtol, hermitian = options.get("rtol"), options.get("hermitian", False)
    if rtol is not None and options.get("tol") is None and not args:
      matrix = util.ensure_arraylike("jnp.linalg.matrix_rank", M)
      if matrix.ndim >= 2:
        values = linalg.svd(matrix, full_matrices=False, compute_uv=False, hermitian=hermitian)
        largest = values.max(-1, keepdims=True, initial=0)
        return (values > jnp.expand_dims(rtol, np.ndim(rtol)) * largest).sum(-1)
    return stock(M, *args, **options)
  return matrix_rank


def with_relative_tolerance(stock: Function) -> Function:
  return inside_its_jit(_relative, stock)
