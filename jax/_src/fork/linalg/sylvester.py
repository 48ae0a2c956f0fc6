"""The tangent of the solution of A X + X B = C solves the same equation, with dC - dA X - X dB.

  jax.grad(lambda a: solve_sylvester(a, jnp.eye(2), jnp.eye(2)).trace())(jnp.eye(2))
  # -I / 4; stock raises
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import lax
from jax._src.fork.base.hooks import Function
from jax._src.fork.linalg.matrices import precise
from jax._src.typing import Array


def implicitly(stock: Function) -> Function:
  @functools.wraps(stock)
  def solve(a: Array, b: Array, c: Array, *, method: str, tol: Any) -> Array:
    fixed_a, fixed_b, tol = lax.stop_gradient((a, b, tol))
    return lax.custom_linear_solve(
        precise(lambda x: a @ x + x @ b), c,
        lambda _, c: stock(fixed_a, fixed_b, c, method=method, tol=tol),
        lambda _, c: stock(fixed_a.T, fixed_b.T, c, method=method, tol=tol))
  return solve
