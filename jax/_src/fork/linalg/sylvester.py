"""The tangent of the solution of A X + X B = C solves the same equation, with dC - dA X - X dB.

  jax.grad(lambda a: solve_sylvester(a, jnp.eye(2), jnp.eye(2)).trace())(jnp.eye(2))
  # -I / 4; stock raises

A defective matrix has no basis of eigenvectors, so there `method="eigen"` gives a wrong X. The CPU
then solves again by Schur's method.
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import dtypes, lax
from jax._src.fork.base.hooks import Function
from jax._src.fork.linalg.matrices import precise
from jax._src.lax import control_flow
from jax._src.typing import Array


def _checked(stock: Function, a: Array, b: Array, c: Array, *, method: str, tol: Any) -> Array:
  x = stock(a, b, c, method=method, tol=tol)
  if method != "eigen":
    return x

  def on_cpu(x: Array) -> Array:
    size = (abs(a) @ abs(x) + abs(x) @ abs(b) + abs(c)).max(initial=0)
    solves = (abs(a @ x + x @ b - c) <= float(dtypes.finfo(x.dtype).eps) ** .5 * size).all()
    again = lambda _: (True, stock(a, b, c, method="schur", tol=tol))
    # Under vmap a cond would run the slower method every time.
    return lax.while_loop(lambda state: ~state[0], again, (solves, x))[1]

  return control_flow.platform_dependent(x, cpu=on_cpu, default=lambda x: x)


def implicitly(stock: Function) -> Function:
  @functools.wraps(stock)
  def solve(a: Array, b: Array, c: Array, *, method: str, tol: Any) -> Array:
    fixed_a, fixed_b, tol = lax.stop_gradient((a, b, tol))
    direct = functools.partial(_checked, stock, method=method, tol=tol)
    return lax.custom_linear_solve(precise(lambda x: a @ x + x @ b), c,
                                   lambda _, c: direct(fixed_a, fixed_b, c),
                                   lambda _, c: direct(fixed_a.T, fixed_b.T, c))
  return solve
