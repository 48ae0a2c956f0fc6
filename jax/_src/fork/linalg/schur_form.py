"""The complex Schur form A = Z T Z^H on any platform, and the triangular problems that it leaves.

Only the CPU has `schur`. Elsewhere a Hermitian matrix is diagonalized by `eigh`, so T is
diagonal, and any other matrix gives NaN.
"""

from __future__ import annotations

import numpy as np
from jax._src import dtypes, lax
from jax._src import numpy as jnp
from jax._src.fork.linalg.matrices import adjoint, is_complex
from jax._src.lax import control_flow
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy.lax_numpy import diagonal
from jax._src.typing import Array


def as_complex(a: Array) -> Array:
  return a.astype(dtypes.to_complex_dtype(a.dtype))


def is_hermitian(a: Array) -> Array:
  """To rounding, on the scale of each entry or of the diagonal entries in its row and column."""
  root = jnp.sqrt(jnp.abs(diagonal(a)))
  scale = jnp.maximum(jnp.abs(a), root[:, None] * root[None, :])
  return (jnp.abs(a - adjoint(a)) <= 16 * dtypes.finfo(a.dtype).eps * scale).all()


def _diagonalized(a: Array) -> tuple[Array, Array]:
  vectors, values = lax_linalg.eigh(a)
  return jnp.diag(as_complex(values)), as_complex(vectors)


def diagonalized_or_nan(a: Array) -> tuple[Array, Array]:
  t, z = _diagonalized(a)
  return t, jnp.where(is_hermitian(a), z, np.nan)


def block_rotation(t: Array) -> Array:
  """The block-diagonal unitary W that makes W^H T W triangular, for a real Schur form T.

  LAPACK leaves each 2 by 2 block as [[a, b], [c, a]] with b c < 0. It has the eigenvector
  (sqrt|b|, i sqrt|c|).
  """
  above, below = jnp.abs(diagonal(t, 1)), jnp.abs(diagonal(t, -1))
  total = jnp.where(below > 0, above + below, 1)
  cosine, sine = jnp.sqrt(jnp.where(below > 0, above, 1) / total), jnp.sqrt(below / total)
  cosines = jnp.pad(cosine, (0, 1), constant_values=1) * jnp.pad(cosine, (1, 0), constant_values=1)
  return lax.complex(jnp.diag(cosines), jnp.diag(sine, 1) + jnp.diag(sine, -1))


def _triangularized(a: Array) -> tuple[Array, Array]:
  t, z = lax_linalg.schur(a)
  if is_complex(a):
    return t, z
  w = block_rotation(t)
  return jnp.triu(adjoint(w) @ as_complex(t) @ w), as_complex(z) @ w


def principal(a: Array) -> tuple[Array, Array]:
  """T and Z. Real eigenvalues of a real or Hermitian matrix stay above branch cuts."""
  t, z = control_flow.platform_dependent(
      a, cpu=lambda a: lax.cond((a == adjoint(a)).all(), _diagonalized, _triangularized, a),
      default=diagonalized_or_nan)
  return jnp.where(t.imag == 0, as_complex(t.real), t), z


def as_on_stock(a: Array) -> tuple[Array, Array]:
  """T and Z, on the CPU exactly as stock's `sqrtm` has them."""
  return control_flow.platform_dependent(a, cpu=lambda a: tuple(lax_linalg.schur(as_complex(a))),
                                default=diagonalized_or_nan)


def triangular_root(t: Array) -> Array:
  from jax._src.scipy import linalg  # It imports this module.

  return control_flow.platform_dependent(t, cpu=linalg._sqrtm_triu,
                                default=lambda t: jnp.diag(jnp.sqrt(diagonal(t))))


def root_tangent(root: Array, change: Array) -> Array:
  """The X with R X + X R = E, for a triangular R. It divides by sums of eigenvalues."""
  values = diagonal(root)

  def by_columns(change: Array) -> Array:
    def column(j: Array, x: Array) -> Array:
      known = x @ jnp.where(jnp.arange(root.shape[0], dtype=j.dtype) < j, root[:, j], 0)
      shifted = root + values[j] * jnp.eye(root.shape[0], dtype=root.dtype)
      return x.at[:, j].set(
          lax_linalg.triangular_solve(shifted, change[:, j] - known, left_side=True))

    return lax.fori_loop(0, root.shape[0], column, jnp.zeros_like(change))

  by_entries = lambda change: change / (values[:, None] + values[None, :])
  return control_flow.platform_dependent(change, cpu=by_columns, default=by_entries)
