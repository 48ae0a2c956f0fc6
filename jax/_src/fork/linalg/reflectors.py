"""Tangents of the factorizations that store a unitary Q as Householder reflectors.

  jax.jacobian(jax.scipy.linalg.hessenberg)(jnp.arange(9.).reshape(3, 3))  # Stock raises

The reflectors are the columns of a unit lower triangular V, and Q = I - V T V^H for an upper
triangular T with the scales tau on its diagonal. So V and -T V^H are the LU factors of Q - I, and
their tangents follow from Q's. LAPACK skips the reflector of a column that is already reduced. The
factors jump there, and their tangents are not finite.
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import ad_util, api, lax
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function
from jax._src.fork.linalg.matrices import (
  adjoint,
  from_triangle,
  is_complex,
  nan_if,
  per_matrix,
  precise,
)
from jax._src.interpreters import ad
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy.indexing import take_along_axis
from jax._src.numpy.lax_numpy import diagonal, tri
from jax._src.typing import Array


def _compact_form(packed: Array, taus: Array) -> tuple[Array, Array]:
  """V and T."""
  v = jnp.tril(packed[:, :len(taus)], -1) + jnp.eye(len(packed), len(taus), dtype=packed.dtype)
  return v, lax_linalg.triangular_solve(taus[:, None] * (adjoint(v) @ v), jnp.diag(taus),
                                        left_side=True, unit_diagonal=True)


def _multiply(packed: Array, taus: Array, c: Array, left: bool, transpose: bool) -> Array:
  v, t = _compact_form(packed, taus)
  t = adjoint(t) if transpose else t
  return c - (v @ (t @ (adjoint(v) @ c)) if left else c @ v @ t @ adjoint(v))


def _product(packed: Array, taus: Array, columns: int | None = None) -> Array:
  identity = jnp.eye(len(packed), columns or packed.shape[1], dtype=packed.dtype)
  return _multiply(packed, taus, identity, left=True, transpose=False)


def _by_formula(primitive: Any, formula: Function) -> Function:
  def rule(primals: Any, tangents: Any, **params: Any) -> Any:
    f = per_matrix(precise(lambda *operands: formula(*operands, **params)), primals[0])
    change = api.jvp(f, tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))[1]
    return primitive.bind(*primals, **params), change
  return rule


householder_product_jvp = _by_formula(lax_linalg.householder_product_p, _product)
ormqr_jvp = _by_formula(lax_linalg.ormqr_p, _multiply)


def ormqr_transpose(cotangent: Any, packed: Any, taus: Any, c: Any, *, left: bool,
                    transpose: bool) -> Any:
  if ad.is_undefined_primal(packed) or ad.is_undefined_primal(taus):
    raise NotImplementedError("ormqr is linear only in `c`. For its other operands use jax.vjp.")
  conjugate = ad.instantiate_zeros(cotangent).conj()
  return None, None, lax_linalg.ormqr(packed, taus, conjugate, left=left,
                                      transpose=not transpose).conj()


def _reflector_tangents(packed: Array, taus: Array, q_change: Array) -> tuple[Array, Array]:
  """Of V and tau, from that of Q's first columns."""
  (v, t), k = _compact_form(packed, taus), len(taus)
  upper = -t @ adjoint(v[:k])
  # The last reflector of a square matrix has no entries to divide, and its real tau is always 0.
  divisor = upper.at[-1, -1].set(1) if k == len(packed) else upper
  top = lax_linalg.triangular_solve(v[:k], q_change[:k], left_side=True, lower=True,
                                    unit_diagonal=True)
  upper_change = jnp.triu(lax_linalg.triangular_solve(divisor, top)) @ divisor
  v_change = lax_linalg.triangular_solve(divisor, q_change - v @ upper_change)
  return jnp.tril(v_change, -1), -diagonal(upper_change)


def _skew_from_lower(x: Array) -> Array:
  """The skew-Hermitian matrix that agrees with x below the diagonal, and in its imaginary part."""
  return jnp.tril(x, -1) - adjoint(jnp.tril(x, -1)) + jnp.diag(diagonal(x - x.conj()) / 2)


def _nan_at_a_jump(change: Array, taus: Array, rows: int) -> Array:
  """A tau of 0 marks a skipped reflector, but a real one of a single row is always skipped."""
  return nan_if((taus[:rows if is_complex(taus) else rows - 1] == 0).any(), change)


@precise
def _qr_tangents(packed: Array, taus: Array, change: Array) -> tuple[Array, Array]:
  k, change = len(taus), _nan_at_a_jump(change, taus, len(packed))
  q, r = _product(packed, taus, k), jnp.triu(packed[:k])
  moved = lax_linalg.triangular_solve(r[:, :k], change[:, :k])
  rate = _skew_from_lower(adjoint(q) @ moved)
  v_change, tau_change = _reflector_tangents(packed, taus, moved + q @ (rate - adjoint(q) @ moved))
  r_change = jnp.triu(adjoint(q) @ change - rate @ r)
  return jnp.zeros_like(packed).at[:, :k].set(v_change).at[:k].add(r_change), tau_change


def _hessenberg_rate(h: Array, projected: Array) -> Array:
  """The skew S = Q^H dQ. Its first column is 0, and each fixes the next, since
  Q^H dA Q + H S - S H must be Hessenberg, with a real subdiagonal."""
  identity = jnp.eye(len(h), dtype=h.dtype)

  def next_column(lower: Array, inputs: tuple[Array, ...]) -> tuple[Array, None]:
    unit, next_unit, rows, h_column, change = inputs
    known = change + h @ (lower @ unit) - lower @ h_column
    new = jnp.where(rows, known, 0) + next_unit * (known - known.conj()) / 2
    return lower + (new / (next_unit @ h_column))[:, None] * next_unit[None, :], None

  inputs = (identity[:-1], identity[1:], tri(len(h), k=-2, dtype=bool).T[:-1], h.T[:-1],
            projected.T[:-1])
  if not is_complex(h):  # The last step would only set a phase.
    inputs = tuple(x[:-1] for x in inputs)  # type: ignore[assignment]
  return _skew_from_lower(lax.scan(next_column, jnp.zeros_like(projected), inputs)[0])


@precise
def _hessenberg_tangents(packed: Array, taus: Array, change: Array) -> tuple[Array, Array]:
  if len(packed) < 2:
    return change, jnp.zeros_like(taus)
  reflectors, h = packed[1:, :-1], jnp.triu(packed, -1)
  q = jnp.pad(_product(reflectors, taus), ((1, 0), (1, 0))).at[0, 0].set(1)
  projected = adjoint(q) @ _nan_at_a_jump(change, taus, len(reflectors)) @ q
  rate = _hessenberg_rate(h, projected)
  v_change, tau_change = _reflector_tangents(reflectors, taus, (q @ rate)[1:, 1:])
  return jnp.triu(projected + h @ rate - rate @ h, -1).at[1:, :-1].add(v_change), tau_change


def _tridiagonal_tangents(packed: Array, taus: Array, change: Array, lower: bool) -> Any:
  if not lower:  # The same reduction, from the other corner.
    changes = _tridiagonal_tangents(jnp.flip(packed), jnp.flip(taus), jnp.flip(change), True)
    return tuple(map(jnp.flip, changes))
  h = from_triangle(jnp.triu(packed, -1), lower=True)
  moved, tau_change = _hessenberg_tangents(jnp.tril(packed, -2) + h, taus,
                                           from_triangle(change, lower=True))
  # LAPACK leaves the other triangle as it was.
  return (jnp.tril(moved) + jnp.triu(change, 1), diagonal(moved).real,
          diagonal(moved, -1).real, tau_change)


def geqrf_jvp(primals: Any, tangents: Any) -> Any:
  packed, taus = lax_linalg.geqrf_p.bind(*primals)
  if packed.size == 0:
    return (packed, taus), (tangents[0], jnp.zeros_like(taus))
  return (packed, taus), per_matrix(_qr_tangents, packed)(packed, taus, *tangents)


def geqp3_jvp(primals: Any, tangents: Any, **params: Any) -> Any:
  packed, pivots, taus = results = lax_linalg.geqp3_p.bind(*primals, **params)
  changes = tangents[0], jnp.zeros_like(taus)
  if packed.size:
    pivoted = take_along_axis(tangents[0], pivots[..., None, :] - 1, -1)
    changes = per_matrix(_qr_tangents, packed)(packed, taus, pivoted)
  return results, (changes[0], ad_util.p2tz(pivots), changes[1])


def hessenberg_jvp(primals: Any, tangents: Any) -> Any:
  packed, taus = lax_linalg.hessenberg_p.bind(*primals)
  return (packed, taus), per_matrix(_hessenberg_tangents, packed)(packed, taus, *tangents)


def tridiagonal_jvp(primals: Any, tangents: Any, *, lower: bool) -> Any:
  packed, *_, taus = results = lax_linalg.tridiagonal_p.bind(*primals, lower=lower)
  f = per_matrix(functools.partial(_tridiagonal_tangents, lower=lower), packed)
  return results, f(packed, taus, *tangents)
