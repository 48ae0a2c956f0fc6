"""Which elements of its operands an element of a result depends on.

Most primitives need no rule. They run on ones with NaN as a dye, which shows up in
just the results that the dyed elements reach.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import ad_util, core, lax
from jax._src.fork.base import structure
from jax._src.fork.explain import operations
from jax._src.fork.explain.graph import Index, is_inexact
from jax._src.fork.explain.with_strong_zeros import ordinary
from jax._src.interpreters import batching
from jax._src.lax import linalg

Masks = list[Any]  # One for each operand or result. None stands for all false.

# In these a NaN would move. The parameter that names their axis.
_SORTS = {lax.sort_p: "dimension", lax.top_k_p: "axis", lax.approx_top_k_p: "reduction_dimension"}
# The second operand of these only chooses among the elements of the first.
_POOLINGS = frozenset({lax.select_and_scatter_add_p, lax.select_and_gather_add_p})
# Their batching rules do not tell.
_ALSO_ELEMENTWISE = ad_util.add_any_p, lax.clamp_p, lax.convert_element_type_p, lax.select_n_p


def is_elementwise(primitive: core.Primitive) -> bool:
  if primitive is lax.bitcast_convert_type_p:  # It can change the shape.
    return False
  rule = batching.fancy_primitive_batchers.get(ordinary(primitive))
  return (getattr(rule, "func", None) in (batching.vectorized_batcher, batching.broadcast_batcher)
          or primitive in _ALSO_ELEMENTWISE)


def reach(primitive: core.Primitive, params: dict[str, Any], bind: Callable[..., Sequence[Any]],
          operands: Sequence[Any], dyed: Masks, results: Sequence[Any], xp: Any) -> Masks:
  """For each result, the elements that depend on a dyed element of an operand.

  `bind(*operands, **changes)` applies the primitive, and `xp` is NumPy or jax.numpy.
  """
  primitive = ordinary(primitive)
  masks = [mask for mask in dyed if mask is not None]
  union = lambda masks: functools.reduce(xp.logical_or, masks)
  spread = lambda mask: [xp.broadcast_to(mask, np.shape(y)) for y in results]
  if primitive is lax.select_n_p:
    return spread(union((operands[0] == i) & mask
                        for i, mask in enumerate(dyed[1:]) if mask is not None))
  if is_elementwise(primitive):
    return spread(union(masks))
  if isinstance(structure.of(primitive, params), structure.Foreign):  # Not on made-up values.
    return spread(union(mask.any() for mask in masks))
  if primitive in _SORTS:
    return spread(union(masks).any(params.get(_SORTS[primitive], -1), keepdims=True))
  if primitive in operations.DECOMPOSITIONS:  # These may fail on ones.
    rank = np.ndim(operands[-1 if primitive is linalg.tridiagonal_solve_p else 0]) - 2
    hit = union(mask.any(tuple(range(rank, mask.ndim))) for mask in masks)
    return [xp.broadcast_to(hit.reshape(hit.shape + (1,) * (y.ndim - rank)), y.shape)
            for y in results]

  def stand_in(position: int, x: Any, mask: Any) -> Any:
    if not is_inexact(x) or (primitive in _POOLINGS and position == 1):
      return x
    ones = xp.ones(x.shape, x.dtype)
    return ones if mask is None else xp.where(mask, xp.asarray(np.nan, x.dtype), ones)

  changes = dict(fill_value=0) if primitive is lax.gather_p else {}
  out = bind(*map(stand_in, range(len(operands)), operands, dyed), **changes)
  return [xp.isnan(y) if is_inexact(y) else xp.zeros(np.shape(y), bool) for y in out]


def search(candidates: Masks, matters: Callable[[Masks], Any]) -> tuple[int, Index] | None:
  """The position and index of the first candidate that matters, found by bisection.

  `matters` says whether any of the elements that it is given does.
  """
  def test(position: int, some: np.ndarray) -> bool:
    only = np.zeros(np.shape(candidates[position]), bool)
    only.flat[some] = True
    return bool(matters([only if i == position else None for i in range(len(candidates))]))

  for position, mask in enumerate(candidates):
    if mask is not None and len(flat := np.flatnonzero(mask)) and test(position, flat):
      while len(flat) > 1:
        first, second = np.array_split(flat, 2)
        flat = first if test(position, first) else second
      return position, tuple(map(int, np.unravel_index(flat[0], np.shape(mask))))
  return None
