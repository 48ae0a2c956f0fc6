"""A least-squares solution is smooth where singular values meet, and where some are cut off.

  jax.jacobian(lambda a: jnp.linalg.lstsq(a, jnp.ones(3))[0])(jnp.eye(3, 2))  # NaN on stock

The solution is V C^-1 U^H b, where A = U C V^H + R, the columns of U and V span the singular
vectors that are kept, and R is what was cut off. Any such bases will do. So the rule moves U and V
only out of their spans, and divides only by gaps between a kept value and a dropped one.
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import ad_util, lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.base.hooks import Function
from jax._src.fork.linalg.matrices import adjoint, precise
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy.util import promote_dtypes_inexact
from jax._src.typing import Array

Pair = tuple[Array, Array]


@custom_jvp
def _kept_part(a: Array, kept: Array) -> tuple[tuple[Array, Array, Array], Any]:
  """U, C^-1 and V, with zeros for what is dropped; and the whole SVD, which counts as constant."""
  u, values, vh = lax_linalg.svd(a, full_matrices=False)
  inverse = jnp.diag(jnp.where(kept, 1 / jnp.where(kept, values, 1), 0)).astype(a.dtype)
  mask = kept.astype(a.dtype)[None, :]
  return (u * mask, inverse, adjoint(vh) * mask), (u, values, adjoint(vh))


def _undo_coupling(svd: Any, kept: Array, b: Pair) -> Pair:
  """Solves the equations of `_span_tangents`, which in the singular bases come in pairs."""
  u, values, v = svd
  across = ~kept[:, None] & kept[None, :]
  divisors = jnp.where(kept, values, 1)
  ratio = (jnp.where(across, values[:, None], 0) / divisors[None, :]).astype(u.dtype)
  left, right = adjoint(u) @ b[0], adjoint(v) @ b[1]
  gain = ratio / ((1 - ratio) * (1 + ratio))
  return b[0] + u @ (gain * (right + ratio * left)), b[1] + v @ (gain * (left + ratio * right))


def _span_tangents(a: Array, kept: Array, parts: Any, svd: Any, change: Array) -> Pair:
  """Solves dU - R dV C^-1 = (I - U U^H) dA V C^-1, and its mirror image for dV."""
  u, inverse, v = parts
  off_u, off_v = (lambda x: x - u @ (adjoint(u) @ x)), (lambda x: x - v @ (adjoint(v) @ x))

  def push(matrix: Array, left: Array, right: Array) -> Pair:
    return off_u(matrix @ right @ inverse), off_v(adjoint(matrix) @ left @ adjoint(inverse))

  def matvec(x: Pair) -> Pair:
    left, right = push(a, off_u(x[0]), off_v(x[1]))
    return x[0] - left, x[1] - right

  solve = lambda _, b: _undo_coupling(svd, kept, b)
  conjugates = lambda pair: (pair[0].conj(), pair[1].conj())
  return lax.custom_linear_solve(matvec, push(change, u, v), solve,
                                 lambda _, b: conjugates(solve(_, conjugates(b))))


@precise
def _kept_part_jvp(primals: Any, tangents: Any) -> Any:
  (a, kept), change = primals, tangents[0]
  (u, inverse, v), svd = results = _kept_part(a, kept)
  u_change, v_change = _span_tangents(a, kept, (u, inverse, v), svd, change)
  inverse_change = -inverse @ (adjoint(u) @ change @ v) @ inverse
  return results, ((u_change, inverse_change, v_change),
                   tuple(ad_util.zero_from_primal(x, True) for x in svd))


_kept_part.defjvp(_kept_part_jvp, symbolic_zeros=True)


@custom_jvp
def _with_tangent_of(value: Array, equal: Array) -> Array:
  return value


_with_tangent_of.defjvp(lambda primals, tangents: (_with_tangent_of(*primals), tangents[1]))


def smooth_lstsq(stock: Function) -> Function:
  @functools.wraps(stock)
  @precise
  def lstsq(a: Array, b: Array, rcond: Any, **options: Any) -> tuple[Array, Array, Array, Array]:
    x, residuals, rank, values = stock(a, b, rcond, **options)
    a, b = promote_dtypes_inexact(a, b)
    if a.size == 0:
      return x, residuals, rank, values
    # Upstream's rank may seem to depend on b, which would stop a transposition in b.
    count = stock(a, jnp.zeros_like(a[:, 0]), rcond)[2]
    (u, inverse, v), _ = _kept_part(a, jnp.arange(values.shape[0], dtype=count.dtype) < count)
    x = _with_tangent_of(x, v @ (inverse @ (adjoint(u) @ b)))
    if residuals.size:
      error = b - a @ x
      squares = (error.conj() * error).real.sum(0).reshape(residuals.shape)
      residuals = _with_tangent_of(residuals, squares)
    return x, residuals, rank, values
  return lstsq
