"""Eigenvalues are differentiated by perturbation theory, and not through the search for them.

  d, e = jnp.array([1., 1.]), jnp.array([1.])
  jax.jvp(lambda e: eigh_tridiagonal(d, e, eigvals_only=True), (e,), (e,))[1]  # -1 and 1
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.fork.linalg.matrices import adjoint, precise
from jax._src.lax import linalg as lax_linalg
from jax._src.typing import Array


def to_any_order(stock: Function) -> Function:
  """The slopes of eigenvalues do not depend on how the vectors are scaled, so those may move."""
  @functools.wraps(stock)
  def rule(primals: Any, tangents: Any, **params: Any) -> Any:
    if not (params["compute_left_eigenvectors"] or params["compute_right_eigenvectors"]):
      params["enable_eigvec_derivs"] = True
    return stock(primals, tangents, **params)
  return rule


def _times(d: Array, e: Array, vectors: Array) -> Array:
  """T V, where T has the diagonal d, and e above it."""
  above, below = e[:, None] * vectors[1:], e.conj()[:, None] * vectors[:-1]
  return (d.real.astype(d.dtype)[:, None] * vectors + jnp.pad(above, ((0, 1), (0, 0)))
          + jnp.pad(below, ((1, 0), (0, 0))))


def _dense_eigh(d: Array, e: Array) -> tuple[Array, Array]:
  return lax_linalg.eigh(_times(d, e, jnp.eye(len(d), dtype=d.dtype)))


@precise
def _vector_tangents(d: Array, e: Array, values: Array, pushed: Array, first: int) -> Array:
  """They need the whole spectrum. `first` is the index in it of the first of `values`."""
  basis, spectrum = _dense_eigh(d, e)
  is_own = jnp.eye(len(d), len(values), -first, dtype=bool)
  gaps = jnp.where(is_own, 1, spectrum[None, first:first + len(values)] - spectrum[:, None])
  return basis @ (jnp.where(is_own, 0, 1 / gaps).astype(d.dtype) * (adjoint(basis) @ pushed))


def _eigh_tridiagonal(stock: Function) -> Function:
  @functools.wraps(stock)
  def wrapper(d: Any, e: Any, *, eigvals_only: bool = False, select: str = "a",
              select_range: Any = None, tol: Any = None, key: Any = None) -> Any:
    def plain(only_values: bool, d: Array, e: Array, tol: Any, key: Any) -> Any:
      return stock(d, e, eigvals_only=only_values, select=select, select_range=select_range,
                   tol=tol, key=key)

    smooth = custom_jvp(plain, nondiff_argnums=(0,))

    def vectors_of(d: Array, e: Array, tol: Any, key: Any) -> Array:
      if select == "a":  # Unlike inverse iteration, this also runs on a TPU.
        return _dense_eigh(d, e)[0]
      # Inverse iteration overflows for a small matrix.
      size = lax.stop_gradient(jnp.maximum(abs(d).max(), abs(e).max()))
      size = jnp.where(size > 0, size, 1).astype(d.dtype)
      return smooth(False, d / size, e / size, None, key)[1]

    @smooth.defjvp
    def _(only_values: bool, primals: Any, tangents: Any) -> Any:
      if only_values:
        values, vectors = smooth(True, *primals), vectors_of(*primals)
      else:
        values, vectors = smooth(False, *primals)
      pushed = _times(tangents[0], tangents[1], vectors)
      slopes = (vectors.conj() * pushed).real.sum(0)
      if only_values:
        return values, slopes
      first = select_range[0] if select == "i" else 0
      return (values, vectors), (slopes, _vector_tangents(*primals[:2], values, pushed, first))

    d, e = jnp.asarray(d), jnp.asarray(e)
    return (smooth if d.size > 1 else plain)(eigvals_only, d, e, tol, key)
  return wrapper


eigh_tridiagonal = functools.partial(inside_its_jit, _eigh_tridiagonal)
