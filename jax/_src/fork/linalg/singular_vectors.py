"""Singular vectors have tangents at any scale, and also if the bases are complete.

  jax.jacobian(lambda a: jnp.linalg.svd(a).U)(jnp.array([[1.], [2.]]))  # Stock raises

Stock divides by differences of squared singular values, which overflow or underflow. The vectors
that only complete a basis are not unique. They are taken not to turn among themselves, which is
right for whatever depends only on their span.
"""

from __future__ import annotations

from typing import Any

from jax._src import core
from jax._src import numpy as jnp
from jax._src.fork.linalg.matrices import adjoint, per_matrix, precise, skew_part
from jax._src.interpreters import ad
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy.lax_numpy import diagonal
from jax._src.typing import Array


def _turn_rate(values: Array, projected: Array) -> Array:
  """U^H dU off its diagonal, from U^H dA V."""
  on_diagonal = jnp.eye(len(values), dtype=bool)
  row, column = values[:, None], values[None, :]
  total, gap = (jnp.where(on_diagonal, 1, x) for x in (column + row, column - row))
  # XLA would turn a quotient of a quotient into one by total * gap, which leaves the range.
  weights = jnp.where(on_diagonal, 0, column / total * (1 / gap)).astype(projected.dtype)
  return weights * projected - adjoint(weights * projected)


def _completed(basis: Array, rate: Array, values: Array, pushed: Array) -> Array:
  """The tangent of U, from its rate within the span and dA V."""
  thin = basis[:, :len(values)]
  if len(basis) == len(values):
    return thin @ rate
  leaving = (pushed - thin @ (adjoint(thin) @ pushed)) / values.astype(basis.dtype)[None, :]
  change = thin @ rate + leaving
  if basis.shape == thin.shape:  # XLA can fail to compile an empty slice beside an SVD.
    return change
  return jnp.concatenate([change, -thin @ (adjoint(leaving) @ basis[:, len(values):])], 1)


@precise
def _tangents(values: Array, u: Array, vh: Array, change: Array) -> tuple[Array, Array, Array]:
  thin_u, thin_v = u[:, :len(values)], adjoint(vh[:len(values)])
  pushed = change @ thin_v
  projected = adjoint(thin_u) @ pushed
  u_rate = _turn_rate(values, projected)
  if jnp.iscomplexobj(change):  # As on stock, U takes the whole change of phase.
    inverse = jnp.where(values == 0, 0, 1 / jnp.where(values == 0, 1, values))
    u_rate += skew_part(projected) * jnp.diag(inverse).astype(change.dtype)
  v_change = _completed(adjoint(vh), _turn_rate(values, adjoint(projected)), values,
                        adjoint(change) @ thin_u)
  return diagonal(projected).real, _completed(u, u_rate, values, pushed), adjoint(v_change)


def _svd_jvp(primals: Any, tangents: Any, **params: Any) -> Any:
  a, = primals
  if not (params["compute_uv"] and core.is_constant_shape(a.shape[-2:]) and min(a.shape[-2:])
          and params["subset_by_index"] in (None, (0, min(a.shape[-2:])))):
    return lax_linalg._svd_jvp_rule(primals, tangents, **params)
  factors = lax_linalg.svd_p.bind(a, **params)
  return factors, per_matrix(_tangents, a)(*factors, *tangents)


ad.primitive_jvps[lax_linalg.svd_p] = _svd_jvp
