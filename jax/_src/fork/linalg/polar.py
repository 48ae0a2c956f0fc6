"""The polar factors and the nuclear norm are smooth where singular values meet.

  jax.grad(lambda a: polar(a, method="svd")[0][0, 1])(jnp.eye(2))  # 1/2 and -1/2; stock's are NaN

With A = U P, the skew matrix S = U^H dU solves P S + S P = U^H dA - dA^H U. That divides by sums
of singular values, and `custom_linear_solve` differentiates it again to any order.
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.fork.linalg.matrices import (
  adjoint,
  has_lost_eigenvalue,
  hermitian_part,
  nan_if,
  per_matrix,
  precise,
  skew_part,
)
from jax._src.lax import linalg as lax_linalg
from jax._src.typing import Array


def _rotation_rate(p: Array, values: Array, vectors: Array, change: Array) -> Array:
  """S, from U^H dA. The equation is extended by the identity on Hermitian matrices."""
  sums = values[:, None] + values[None, :]
  # A real S has no diagonal, so one singular value may be 0.
  is_used = (sums != 0) | ~jnp.eye(p.shape[0], dtype=bool)
  sums = jnp.where(is_used, sums, 1).astype(p.dtype)

  def matvec(x: Array) -> Array:
    return p @ skew_part(x) + skew_part(x) @ p + hermitian_part(x)

  def solve(_: Any, b: Array) -> Array:
    skew = skew_part(adjoint(vectors) @ b @ vectors) / sums
    return vectors @ skew @ adjoint(vectors) + hermitian_part(b)

  return skew_part(lax.custom_linear_solve(
      matvec, 2 * skew_part(change), solve, lambda _, b: solve(_, b.conj()).conj()))


@precise
def _tangents(a: Array, u: Array, change: Array, right: bool) -> tuple[Array, Array]:
  """Of U, and of the Hermitian factor on its right or left."""
  if a.shape[0] < a.shape[1]:
    u_change, p_change = _tangents(adjoint(a), adjoint(u), adjoint(change), not right)
    return adjoint(u_change), p_change
  p, projected = hermitian_part(adjoint(u) @ a), adjoint(u) @ change
  vectors, values = lax_linalg.eigh(lax.stop_gradient(p))
  rate = _rotation_rate(p, values, vectors, projected)
  u_change = u @ rate
  if a.shape[0] != a.shape[1]:
    is_deficient = (values <= 0).any() | has_lost_eigenvalue(
        p, values.astype(p.dtype), vectors, abs(u).T @ abs(a))
    u_change += nan_if(is_deficient, adjoint(jnp.linalg.solve(p, adjoint(change - u @ projected))))
  if right:
    return u_change, hermitian_part(projected - rate @ p)
  return u_change, hermitian_part(change @ adjoint(u) + a @ adjoint(u_change))


def smooth_polar(stock: Function) -> Function:
  @functools.wraps(stock)
  def polar(a: Array, side: str, **options: Any) -> tuple[Array, Array]:
    smooth = custom_jvp(lambda a: stock(a, side, **options))

    @smooth.defjvp
    def _(primals: Any, tangents: Any) -> Any:
      u, p = smooth(*primals)
      return (u, p), _tangents(primals[0], u, tangents[0], side == "right")

    return smooth(a)
  return polar


@custom_jvp
@precise
def _unitary_and_norm(a: Array) -> tuple[Array, Array]:
  u, values, vh = lax_linalg.svd(a, full_matrices=False)
  return u @ vh, values.sum()


@_unitary_and_norm.defjvp
def _unitary_and_norm_jvp(primals: Any, tangents: Any) -> Any:
  (a,), (change,) = primals, tangents
  u, norm = _unitary_and_norm(a)
  return (u, norm), (_tangents(a, u, change, True)[0], (u.conj() * change).real.sum())


def _smooth_nuclear_norm(stock: Function) -> Function:
  """The gradient is U. Stock has that too, but as a product of singular vectors."""
  @functools.wraps(stock)
  def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    plain = lambda x: stock(x, ord, axis, keepdims)
    if ord != "nuc" or not getattr(x, "size", 0):
      return plain(x)
    smooth = custom_jvp(plain)

    @smooth.defjvp
    def _(primals: Any, tangents: Any) -> Any:
      a, change = (jnp.moveaxis(y, axis or (0, 1), (-2, -1)) for y in (*primals, *tangents))
      u, value = per_matrix(_unitary_and_norm, a)(a)
      results = value, (u.conj() * change).real.sum((-2, -1))
      return tuple(jnp.expand_dims(y, axis or (0, 1)) if keepdims else y for y in results)

    return smooth(x)
  return norm


smooth_nuclear_norm = functools.partial(inside_its_jit, _smooth_nuclear_norm)
