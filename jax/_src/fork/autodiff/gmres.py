"""Each solve of `gmres` takes its tolerance from its own right-hand side.

Stock takes it from the first `b`. So `gmres` cannot be transposed in `b`, and the solve for a
cotangent that is much smaller than `b` stops before it starts.
"""

from __future__ import annotations

import contextvars
import functools
from typing import Any

from jax._src.fork.base.hooks import Function

_tolerances = contextvars.ContextVar[tuple[Any, Any]]("gmres_tolerances")


def passing_tolerances(stock: Function) -> Function:
  @functools.wraps(stock)
  def gmres(*args: Any, tol: Any = 1e-5, atol: Any = 0., **kwargs: Any) -> Any:
    token = _tolerances.set((tol, atol))
    try:
      return stock(*args, tol=tol, atol=atol, **kwargs)
    finally:
      _tolerances.reset(token)
  return gmres


def with_own_tolerances(stock: Function) -> Function:
  """Stock takes them from the first `b`, also when it solves for a tangent or a cotangent."""
  @functools.wraps(stock)
  def _gmres_solve(matvec: Function, b: Any, x0: Any, atol: Any, ptol: Any, restart: int,
                   maxiter: int, precondition: Function, method: Function) -> Any:
    from jax._src import numpy as jnp
    from jax._src.scipy.sparse import linalg

    if given := _tolerances.get(None):
      size = linalg._norm(b)
      atol = jnp.maximum(given[0] * size, given[1])
      ptol = linalg._norm(precondition(b)) * jnp.minimum(1., atol / jnp.where(size > 0, size, 1))
    return stock(matvec, b, x0, atol, ptol, restart, maxiter, precondition, method)
  return _gmres_solve
