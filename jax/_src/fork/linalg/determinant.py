"""The derivatives of `det`, at any rank.

The gradient is the matrix of cofactors. Like stock's, it comes from one LU factorization,
but it also passes a pivot of 0 before the last, where stock gives up:

  jax.grad(jnp.linalg.det)(jnp.diag(jnp.array([0., 1., 2., 3.])))[0, 0]  # 6; stock's is 0

Higher derivatives, like stock's, divide by the pivots. If one is small, they are those of
`smooth_det` instead, as all are up to 3 by 3.
"""

import functools
from collections.abc import Callable

import numpy as np
from jax._src import api, core, dtypes, lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.linalg import stop_gradient_transpose as stop_gradient_transpose
from jax._src.fork.linalg.smooth_det import smooth_det
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy import linalg
from jax._src.typing import Array


@custom_jvp
def _product(factors: Array) -> Array:
  """The product of numbers that are not 0, also if part of it leaves the range of floats."""
  plain, sizes = factors.prod(-1), jnp.abs(factors)
  by_logs = lax.sign(factors).prod(-1) * lax.exp(lax.log(sizes).sum(-1)).astype(factors.dtype)
  in_range = (jnp.abs(plain) >= dtypes.finfo(sizes.dtype).tiny) & (jnp.abs(plain) < np.inf)
  return jnp.where(in_range, plain, by_logs)


_product.defjvps(lambda change, product, factors: product * (change / factors).sum(-1))


def _triangular_adjugate(upper: Array) -> Array:
  """Built up a row and a column at a time, without a division."""
  index = lax.broadcasted_iota(np.int32, upper.shape[:-1], upper.ndim - 2)

  def border(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
    adjugate, det = state
    column = lax.dynamic_index_in_dim(upper, k, upper.ndim - 1, keepdims=False)
    pivot = lax.dynamic_index_in_dim(column, k, column.ndim - 1)
    new = jnp.where(index == k, det, -(adjugate * column[..., None, :]).sum(-1))
    adjugate = jnp.where(index[..., None, :] == k, new[..., None], pivot[..., None] * adjugate)
    return adjugate, det * pivot

  start = jnp.zeros_like(upper), jnp.ones_like(upper[..., :1, 0])
  return lax.fori_loop(np.int32(0), np.int32(upper.shape[-1]), border, start)[0]


def _by_factorization(a: Array, zero_pivots: bool) -> tuple[Array, Array]:
  """det and its cofactors. With P a = L U, the adjugate is det(P) adj(U) inv(L) P."""
  n = a.shape[-1]
  lu, swaps, rows = lax_linalg.lu(a)
  index = lax.broadcasted_iota(rows.dtype, rows.shape, rows.ndim - 1)
  sign = jnp.where(swaps != index, -1, 1).prod(-1, keepdims=True).astype(a.dtype)
  on_diagonal = index[..., None] == index[..., None, :]
  pivots = jnp.where(on_diagonal, lu, 0).sum(-1)
  is_last, is_zero = index == n - 1, pivots == 0
  last, divisors = pivots[..., -1:], jnp.where(is_zero | is_last, 1, pivots)
  minor = sign * _product(divisors)[..., None]
  singular = (is_zero & ~is_last).any(-1, keepdims=True)
  scales = jnp.where(is_zero, 1, pivots)
  size = sign * _product(scales)[..., None]
  det = jnp.where(singular | (last == 0), 0, size)

  # adj(U) is minor * inv(U with a last pivot of 1) * diag(last, ..., last, 1). The minor goes
  # in before the solve, which it keeps in range, unless it would take the right side to 0.
  late = (det == 0) & (minor != 0) & (last != 0)
  weights = jnp.where(is_last, 1, last) * jnp.where(late | singular, 1, minor)
  right = (rows[..., None] == index[..., None, :]).astype(a.dtype)
  right = lax_linalg.triangular_solve(lu, right, left_side=True, lower=True, unit_diagonal=True)
  adjugate = lax_linalg.triangular_solve(
      jnp.where(on_diagonal, divisors[..., None], lu), weights[..., None] * right, left_side=True)
  adjugate *= jnp.where(late, minor, 1)[..., None]

  def past_zero_pivots(state: tuple[Array, Array]) -> tuple[Array, Array]:
    unit = jnp.where(on_diagonal, (~is_zero).astype(a.dtype)[..., None],
                     jnp.triu(lu) / scales[..., None])
    scaled = jnp.matmul(_triangular_adjugate(unit) / scales[..., None, :], right,
                        precision=lax.Precision.HIGHEST)
    exact = jnp.where(scaled == 0, 0, size[..., None]) * scaled
    return jnp.zeros_like(state[0]), jnp.where(singular[..., None], exact, state[1])

  if zero_pivots:  # A loop of no steps, unlike a cond, is skipped under vmap too.
    adjugate = lax.while_loop(lambda s: s[0], past_zero_pivots, (singular.any(), adjugate))[1]
  return det[..., 0], adjugate.mT


@custom_jvp
def _det_and_cofactors(a: Array) -> tuple[Array, Array]:
  return _by_factorization(a, zero_pivots=True)


@_det_and_cofactors.defjvp
def _cofactors_rule(primals: tuple[Array], tangents: tuple[Array]
                    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
  (a,), (a_dot,) = primals, tangents
  det, cofactors = _det_and_cofactors(a)
  identity = jnp.zeros_like(a) + jnp.expand_dims(jnp.eye(a.shape[-1], dtype=a.dtype),
                                                 range(a.ndim - 2))
  weak = _has_weak_pivot(*lax.stop_gradient((a, det)))[..., None, None]

  def by_smooth_det(a: Array) -> Array:
    # Some of its terms are multiples of det, which underflows before the cofactors do.
    limits, size = dtypes.finfo(a.dtype), jnp.abs(lax.stop_gradient(cofactors)).max((-2, -1))
    is_tiny = (size > 0) & (size < limits.tiny ** .5)
    boost = jnp.where(is_tiny, 4. ** limits.nmant, 1).astype(a.dtype)
    return api.vjp(smooth_det, a)[1](boost)[0] / boost[..., None, None]

  def by_either(a: Array) -> Array:
    rare = lax.cond(weak.any(), by_smooth_det, jnp.zeros_like, jnp.where(weak, a, identity))
    usual = _by_factorization(jnp.where(weak, identity, a), zero_pivots=False)[1]
    return jnp.where(weak, rare, usual)

  change = api.jvp(by_either, primals, tangents)[1]
  return (det, cofactors), ((cofactors * a_dot).sum((-2, -1)), change)


def _has_weak_pivot(a: Array, det: Array) -> Array:
  pivots = jnp.abs(lax_linalg.lu(a)[0].diagonal(axis1=-2, axis2=-1))
  small = pivots <= float(dtypes.finfo(a.dtype).eps) ** (1 / 3) * jnp.abs(a).max(-2)
  return small.any(-1) | (det == 0)


def _rule(stock: Callable[[Array], Array], primals: tuple[Array],
          tangents: tuple[Array]) -> tuple[Array, Array]:
  (a,), n = primals, primals[0].shape[-1]
  if not core.is_constant_dim(n) or n < 2:
    return linalg._det_jvp(primals, tangents)
  if n <= 3:
    return stock(a), api.jvp(smooth_det, primals, tangents)[1]
  det, cofactors = _det_and_cofactors(a)
  return det, (cofactors * tangents[0]).sum((-2, -1))


for _det in (linalg._det, linalg._det_2x2, linalg._det_3x3):
  _det.defjvp(functools.partial(_rule, _det))
