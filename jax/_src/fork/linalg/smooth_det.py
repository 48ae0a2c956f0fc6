"""A formula for `det` whose derivatives are right to third order, at any rank.

With A split around its last three rows and columns, det(A) = det(A11) det(S), where S
is the Schur complement. det(S) is written out as a polynomial, so nothing divides by
the three smallest pivots. If A11 is singular too, all derivatives up to the third are 0.
"""

import functools

import numpy as np
from jax._src import api, dtypes, lax
from jax._src import numpy as jnp
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy import indexing, linalg
from jax._src.typing import Array

_State = tuple[Array, Array, Array, Array, Array]


def _polynomial(a: Array) -> Array:
  """Laplace's expansion along the first row."""
  def minor(row: int, columns: tuple[int, ...]) -> Array:
    if len(columns) == 1:
      return a[..., row, columns[0]]
    terms = [a[..., row, j] * minor(row + 1, columns[:i] + columns[i + 1:])
             for i, j in enumerate(columns)]
    return functools.reduce(lambda rest, term: term - rest, reversed(terms))

  return minor(0, tuple(range(a.shape[-1])))


def _small_det(a: Array) -> Array:
  """The terms of the polynomial cancel if the rows are nearly parallel.

  So multiples of the pivot row are first taken from the others, which leaves det as it is.
  """
  if a.shape[-1] < 3:
    return _polynomial(a)
  # XLA could compute the column anew for each use, and so choose two different pivots.
  column = lax.lax.optimization_barrier(lax.stop_gradient(a[..., :1]))
  index = lax.broadcasted_iota(np.int32, column.shape, a.ndim - 2)
  is_pivot = index == jnp.argmax(jnp.abs(column), -2, keepdims=True).astype(np.int32)
  pivot, row = (jnp.where(is_pivot, x, 0).sum(-2, keepdims=True) for x in (column, a))
  return _polynomial(a - jnp.where(is_pivot, 0, column / jnp.where(pivot == 0, 1, pivot)) * row)


def _permuted(a: Array, order: Array, axis: int) -> Array:
  order = order[..., None] if axis == -2 else order[..., None, :]
  return indexing.take_along_axis(a, order, axis, mode="promise_in_bounds")


def _sign(order: Array) -> Array:
  inversions = jnp.triu(order[..., None] > order[..., None, :])
  return 1 - 2 * (inversions.sum((-2, -1), dtype=np.int32) % 2)


def _pivots(a: Array) -> tuple[Array, Array, Array]:
  """Orders of rows and columns that put the small pivots last, and whether A11 is singular."""
  n, eps = a.shape[-1], float(dtypes.finfo(a.dtype).eps)
  index = lax.broadcasted_iota(np.int32, a.shape[:-1], a.ndim - 2)

  def eliminate(k: Array, state: _State) -> _State:
    """One step with complete pivoting. Used rows and columns are zeroed, not moved."""
    rest, noise, row_steps, column_steps, singular = state
    size = jnp.abs(rest)
    in_row = index == jnp.argmax(size.max(-1), -1, keepdims=True).astype(index.dtype)
    row = jnp.where(in_row[..., None], rest, 0).sum(-2)
    in_column = index == jnp.argmax(jnp.abs(row), -1, keepdims=True).astype(index.dtype)
    column = jnp.where(in_column[..., None, :], rest, 0).sum(-1)
    pivot = jnp.where(in_column, row, 0).sum(-1, keepdims=True)
    update = (column / jnp.where(pivot == 0, 1, pivot))[..., None] * row[..., None, :]
    # What is left of a cancellation is 0. As a pivot, its powers would overflow.
    rest, noise = rest - update, noise + 4 * eps * jnp.abs(update)
    spent = in_row[..., None] | in_column[..., None, :] | (jnp.abs(rest) < noise)
    return (jnp.where(spent, 0, rest), noise,
            jnp.where(in_row, k, row_steps), jnp.where(in_column, k, column_steps),
            singular | (pivot[..., 0] == 0))

  unused = jnp.zeros_like(a[..., 0], np.int32) + index + n
  start = a, jnp.zeros_like(a.real), unused, unused, jnp.zeros_like(a[..., 0, 0], bool)
  *_, row_steps, column_steps, singular = lax.fori_loop(np.int32(0), np.int32(n - 3), eliminate,
                                                        start)
  return jnp.argsort(row_steps, -1), jnp.argsort(column_steps, -1), singular


@api.jit
def smooth_det(a: Array) -> Array:
  """Equals det near `a`, and is made of operations that are differentiable there."""
  n = a.shape[-1]
  if n <= 3:
    return _small_det(a)
  rows, columns, singular = _pivots(lax.stop_gradient(a))
  a = _permuted(_permuted(a, rows, -2), columns, -1)
  # Eliminated in another order, a pivot of rounding size may come out as 0.
  pivots = lax_linalg.lu(lax.stop_gradient(a[..., :-3, :-3]))[0].diagonal(axis1=-2, axis2=-1)
  singular |= (pivots == 0).any(-1)
  identity = jnp.expand_dims(jnp.eye(n - 3, dtype=a.dtype), range(a.ndim - 2))
  block = jnp.where(singular[..., None, None], identity, a[..., :-3, :-3])
  schur = a[..., -3:, -3:] - jnp.matmul(a[..., -3:, :-3], linalg.solve(block, a[..., :-3, -3:]),
                                        precision=lax.Precision.HIGHEST)
  sign, log_size = linalg.slogdet(block)
  # Scaling S first keeps det(A11) from overflowing where the answer does not.
  scale = lax.exp(log_size / 3).astype(a.dtype)[..., None, None]
  sign *= (_sign(rows) * _sign(columns)).astype(a.dtype)
  return jnp.where(singular, 0, sign * _small_det(scale * schur))
