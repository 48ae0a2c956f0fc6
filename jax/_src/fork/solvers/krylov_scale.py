"""The accuracy of `gmres` and `bicgstab` does not depend on the units of the problem.

  gmres(a, 1e-8 * b)  # 1e-8 * gmres(a, b); stock's is 0

Stock's `gmres` takes any vector shorter than `eps` for zero, and both solvers square their vectors.
All scaling here is by powers of two, which changes no digit.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax._src import dtypes, lax, tree_util
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function
from jax._src.typing import Array


def _scale_for_squaring(peak: Array) -> Array:
  """A factor that lets numbers up to `peak` be squared and summed. It is 1 if they already can."""
  one = lax.full_like(peak, 1)
  if peak.dtype == np.float16:  # Its range has no room for a sum.
    return one
  limit = 2. ** (dtypes.finfo(peak.dtype).maxexp // 3)
  return jnp.where(peak < 1 / limit, limit ** 2, jnp.where(peak > limit, limit ** -2, one))


def _peak(x: Array, axis: int | None = None) -> Array:
  x = lax.stop_gradient(x)
  sizes = jnp.maximum(abs(x.real), abs(x.imag)) if jnp.iscomplexobj(x) else abs(x)
  return jnp.max(sizes, axis, initial=0)


def _times(x: Array, scale: Array) -> Array:
  return x * lax.lax._convert_element_type(scale, dtypes.dtype(x), dtypes.is_weakly_typed(x))


def norm_at_any_scale(stock: Function) -> Function:
  @functools.wraps(stock)
  def _norm(x: Any) -> Array:
    leaves = list(map(jnp.asarray, tree_util.tree_leaves(x)))
    kinds = {leaf.dtype for leaf in leaves}
    if len(kinds) != 1 or not dtypes.issubdtype(kinds.pop(), np.inexact):
      return stock(x)
    scale = _scale_for_squaring(functools.reduce(jnp.maximum, map(_peak, leaves)))
    return _times(stock([_times(leaf, scale) for leaf in leaves]), 1 / scale)
  return _norm


def normalizing_short_vectors(stock: Function) -> Function:
  @functools.wraps(stock)
  def _safe_normalize(x: Any, thresh: Any = None) -> Any:
    return stock(x, np.float32(0) if thresh is None else thresh)
  return _safe_normalize


def least_squares_at_any_scale(stock: Function) -> Function:
  """Stock forms the normal equations, which square the operator."""
  @functools.wraps(stock)
  def _lstsq(a: Array, b: Array) -> Array:
    columns, side = _scale_for_squaring(_peak(a, axis=0)), _scale_for_squaring(_peak(b))
    scaled = stock(_times(a, columns[None]), _times(b, side))
    # The quotient of unequal factors may overflow, and so may the first product with equal ones.
    cancel = columns == side
    return _times(_times(scaled, jnp.where(cancel, 1, columns)), jnp.where(cancel, 1, 1 / side))
  return _lstsq


def restarting_while_it_helps(stock: Function) -> Function:
  """Goes on to the tolerance `ptol`, which is in the units of the preconditioned residual.

  Stock stops once that residual is below `eps`, or below `atol`, which is in the units of `b`.
  Rounding may put `ptol` out of reach. So from there on, the first restart that does not lower the
  residual is discarded, and ends the solve.
  """
  @functools.wraps(stock)
  def _gmres_solve(matvec: Function, b: Any, x0: Any, atol: Any, ptol: Any, restart: int,
                   maxiter: int, precondition: Function, method: Function) -> Any:
    from jax._src.scipy.sparse import linalg

    size = linalg._norm(b)
    small = jnp.maximum(atol, float(dtypes.finfo(size.dtype).eps))

    def cycle(matvec: Function, b: Any, x: Any, direction: Any, residual: Array, *rest: Any) -> Any:
      new_x, direction, new_residual = method(matvec, b, x, direction, residual, *rest)
      # A residual of NaN is reported as 0.
      helped = (new_residual < residual) & jnp.isfinite(linalg._norm(new_x))
      keep = helped | (residual > small)
      return (tree_util.tree_map(functools.partial(jnp.where, keep), new_x, x), direction,
              jnp.where(keep, new_residual, 0))

    goal = jnp.where(size > 0, jnp.minimum(atol, ptol), small)  # Nothing is relative to a b of 0.
    return stock(matvec, b, x0, goal, ptol, restart, maxiter, precondition, cycle)
  return _gmres_solve


def bicgstab_at_any_scale(stock: Function) -> Function:
  @functools.wraps(stock)
  def _bicgstab_solve(matvec: Function, b: Any, x0: Any = None, *, atol: Any = 0.,
                      **options: Any) -> Any:
    from jax._src.scipy.sparse import linalg

    kinds = {dtypes.dtype(leaf) for leaf in tree_util.tree_leaves((b, x0))}
    if len(kinds) != 1 or not dtypes.issubdtype(dtype := kinds.pop(), np.inexact):
      return stock(matvec, b, x0, atol=atol, **options)
    # The least shift that will do, since the operator may use up the rest of the range.
    info = dtypes.finfo(dtype)
    exponent = linalg._max_abs_exponent((b, x0))
    shift = jnp.clip(exponent, -info.maxexp // 4, info.maxexp // 4) - exponent
    b, x0, atol = linalg._ldexp_tree((b, x0, jnp.asarray(atol, info.dtype)), shift)
    return linalg._ldexp_tree(stock(matvec, b, x0, atol=atol, **options), -shift)
  return _bicgstab_solve
