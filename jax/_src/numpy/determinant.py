"""The derivatives of `det`, at any rank.

With A split around its last three rows and columns, det(A) = det(A11) det(S), where S
is the Schur complement. det(S) is written out as a polynomial, so nothing divides by
the three smallest pivots. If A11 is singular too, all derivatives up to the third are 0.

  jax.grad(jnp.linalg.det)(jnp.diag(jnp.array([0., 1., 2., 3.])))[0, 0]  # 6; stock's is 0
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from jax._src import api, core, dtypes, lax, traceback_util
from jax._src import numpy as jnp
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy import indexing, linalg
from jax._src.typing import Array

traceback_util.register_exclusion(__file__)

_State = tuple[Array, Array, Array, Array, Array, Array]


def _polynomial(a: Array) -> Array:
  """Laplace's expansion along the first row."""
  def minor(row: int, columns: tuple[int, ...]) -> Array:
    if len(columns) == 1:
      return a[..., row, columns[0]]
    terms = [a[..., row, j] * minor(row + 1, columns[:i] + columns[i + 1:])
             for i, j in enumerate(columns)]
    return functools.reduce(lambda rest, term: term - rest, reversed(terms))

  return minor(0, tuple(range(a.shape[-1])))


def _permuted(a: Array, order: Array, axis: int) -> Array:
  order = order[..., None] if axis == -2 else order[..., None, :]
  return indexing.take_along_axis(a, order, axis, mode="promise_in_bounds")


def _sign(order: Array) -> Array:
  inversions = jnp.triu(order[..., None] > order[..., None, :])
  return 1 - 2 * (inversions.sum((-2, -1), dtype=np.int32) % 2)


def _pivots(a: Array) -> tuple[Array, Array, Array]:
  """Orders of rows and columns that put the small pivots last, and whether A11 is singular.

  LAPACK's row order serves unless an early column nearly depends on those before it.
  """
  n = a.shape[-1]
  lu, _, rows = lax_linalg.lu(a)
  pivots = jnp.abs(lu.diagonal(axis1=-2, axis2=-1))
  eps = float(dtypes.finfo(a.dtype).eps)
  weak = (pivots <= eps ** .25 * jnp.abs(a).max(-2))[..., :-3].any(-1)
  index = lax.broadcasted_iota(rows.dtype, rows.shape, rows.ndim - 1)

  def eliminate(state: _State) -> _State:
    """One step with complete pivoting. Used rows and columns are zeroed, not moved."""
    k, rest, noise, row_steps, column_steps, singular = state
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
    return (k + 1, jnp.where(spent, 0, rest), noise,
            jnp.where(in_row, k, row_steps), jnp.where(in_column, k, column_steps),
            singular | (pivot[..., 0] == 0))

  # A loop of no steps, unlike a cond, is skipped under vmap too.
  steps = jnp.where(weak.any(), n - 3, 0).astype(index.dtype)
  unused = index + n
  start = jnp.zeros_like(steps), a, jnp.zeros_like(a.real), unused, unused, jnp.zeros_like(weak)
  *_, row_steps, column_steps, singular = lax.while_loop(
      lambda state: state[0] < steps, eliminate, start)
  by_step = lambda steps, otherwise: jnp.where(
      weak[..., None], jnp.argsort(steps, -1).astype(index.dtype), otherwise)
  return by_step(row_steps, rows), by_step(column_steps, index), weak & singular


@api.jit
def _smooth_det(a: Array) -> Array:
  """Equals det near `a`, and is made of operations that are differentiable there."""
  n = a.shape[-1]
  if n <= 3:
    return _polynomial(a)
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
  return jnp.where(singular, 0, sign * _polynomial(scale * schur))


def _rule(det: Callable[[Array], Array], primals: tuple[Array],
          tangents: tuple[Array]) -> tuple[Array, Array]:
  (a,), n = primals, primals[0].shape[-1]
  if not core.is_constant_dim(n) or n == 0:
    return linalg._det_jvp(primals, tangents)
  return det(a), api.jvp(_smooth_det, primals, tangents)[1]


for _det in (linalg._det, linalg._det_2x2, linalg._det_3x3):
  _det.defjvp(functools.partial(_rule, _det))
