"""The tangent of a Schur form A = Z T Z^H.

With the skew matrix S = Z^H dZ, dT = Z^H dA Z + T S - S T must vanish below T's diagonal blocks.
That fixes S there, dividing by gaps between eigenvalues as the rule for `eigh` does. A real 2 by 2
block turns so as to keep its diagonal entries equal. Complex vectors keep their phases.
"""

from __future__ import annotations

from typing import Any

from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.linalg.matrices import adjoint, is_complex, per_matrix, precise
from jax._src.fork.linalg.schur_form import as_complex, block_rotation
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy.lax_numpy import diagonal, tri
from jax._src.typing import Array


def _by_columns(t: Array, below: Array, b: Array) -> Array:
  """The X with X T - T X = B in the entries `below`, and 0 elsewhere, for a triangular T."""
  identity = jnp.eye(len(t), dtype=t.dtype)

  def column(x: Array, inputs: tuple[Array, ...]) -> tuple[Array, None]:
    unit, rows, t_column, b_column = inputs
    shifted = jnp.where(rows[:, None] & rows[None, :], (unit @ t_column) * identity - t, identity)
    new = lax_linalg.triangular_solve(shifted, jnp.where(rows, b_column - x @ t_column, 0),
                                      left_side=True)
    return x + new[:, None] * unit[None, :], None

  return lax.scan(column, jnp.zeros_like(b), (identity, below.T, t.T, b.T))[0]


def _lower_rate(t: Array, below: Array, projected: Array) -> Array:
  fixed = lax.stop_gradient(t)
  w = jnp.eye(len(t), dtype=t.dtype) if is_complex(t) else block_rotation(fixed)
  triangular = jnp.triu(adjoint(w) @ as_complex(fixed) @ w)

  def solve(b: Array) -> Array:
    rotated = adjoint(w) @ as_complex(jnp.where(below, b, 0)) @ w
    x = w @ _by_columns(triangular, below, rotated) @ adjoint(w)
    return jnp.where(below, x if is_complex(b) else x.real, b)

  def matvec(x: Array) -> Array:  # The identity on the other entries.
    lower = jnp.where(below, x, 0)
    return jnp.where(below, lower @ t - t @ lower, x)

  return lax.custom_linear_solve(matvec, jnp.where(below, projected, 0), lambda _, b: solve(b),
                                 lambda _, b: api.linear_transpose(solve, b)(b)[0])


@precise
def _tangents(t: Array, z: Array, change: Array) -> tuple[Array, Array]:
  in_block = diagonal(t, -1) != 0
  below = tri(len(t), k=-1, dtype=bool) & ~jnp.diag(in_block, -1)
  projected = adjoint(z) @ change @ z
  lower = _lower_rate(t, below, projected)
  rate = lower - adjoint(lower)
  moved = lambda rate: projected + t @ rate - rate @ t
  if not is_complex(t):
    stiffness = jnp.where(in_block, 2 * (diagonal(t, 1) + diagonal(t, -1)), 1)
    turn = jnp.where(in_block, jnp.diff(diagonal(moved(rate))), 0) / stiffness
    rate += jnp.diag(turn, -1) - jnp.diag(turn, 1)
  return jnp.where(below, 0, moved(rate)), z @ rate


def schur_jvp(primals: Any, tangents: Any, *, compute_schur_vectors: bool, **params: Any) -> Any:
  t, z = lax_linalg.schur_p.bind(*primals, compute_schur_vectors=True, **params)
  changes = per_matrix(_tangents, t)(t, z, *tangents) if t.size else (*tangents, *tangents)
  count = 2 if compute_schur_vectors else 1
  return (t, z)[:count], changes[:count]
