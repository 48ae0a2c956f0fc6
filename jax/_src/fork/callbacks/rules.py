"""Binds and batches `pure_callback_p` for callbacks that broadcast.

Invariant: after k vmaps, each operand has k batch axes, then all loop axes, then
its core axes. Axes that it lacked have size 1, so nothing is tiled. A scalar that
no vmap maps stays a scalar, so that the host can still use it as an option.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import core
from jax._src.callback import pure_callback_p
from jax._src.fork.base import vma
from jax._src.fork.callbacks.layout import Layout
from jax._src.interpreters import batching
from jax._src.sharding import Sharding
from jax._src.typing import Array

FlatCallback = Callable[..., Sequence[Any]]

_CONTROL_FLOW_NOTE = "A cond with a mapped predicate maps all the operands of its branches."


def bind(callback: FlatCallback, layout: Layout, operands: Sequence[Any],
         result_avals: Sequence[core.ShapedArray],
         sharding: Sharding | None) -> Sequence[Array]:
  """Calls back, with results that vary over every mesh axis that an operand does."""
  results = pure_callback_p.bind(
      *operands, callback=callback, result_avals=tuple(result_avals), sharding=sharding,
      vmap_method=layout)
  return vma.vary_tree(results, vma.of_tree(operands))


@dataclasses.dataclass(frozen=True)
class _BatchedCallback:
  """Broadcasts the host's results over the batch axes on which they have size 1."""

  unbatched: FlatCallback
  batch_rank: int
  result_shapes: tuple[core.Shape, ...]

  def __call__(self, *operands: Array) -> Sequence[Any]:
    results = self.unbatched(*operands)
    if len(results) != len(self.result_shapes):
      return results  # The lowering reports this.
    return [self._broadcast(i, np.asarray(result)) for i, result in enumerate(results)]

  def _broadcast(self, index: int, result: np.ndarray) -> np.ndarray:
    shape, k = self.result_shapes[index], self.batch_rank
    if (result.ndim != len(shape) or result.shape[k:] != shape[k:]
        or any(size not in (1, full) for size, full in zip(result.shape, shape[:k]))):
      raise RuntimeError(
          f"Incorrect output shape for return value #{index}: expected {shape}, got "
          f"{result.shape}. Under vmap this callback's operands have batch axes in "
          f"front, here {shape[:k]}, and its results must keep them. Count axes from "
          "the end (axis=-1, x[..., 0]), or use vmap_method='sequential'.")
    return np.broadcast_to(result, shape)


def _check_alignment(layout: Layout, operands: Sequence[Array],
                     dims: Sequence[int | None]) -> None:
  if any(rank is None and dim is not None for rank, dim in zip(layout.core_ranks, dims)):
    raise ValueError(
        "pure_callback: vmap maps a keyword operand, but a signature describes only "
        "positional operands. Pass it by position and add it to the signature. "
        + _CONTROL_FLOW_NOTE)
  if layout.ambiguous:
    shapes, results = layout.ambiguous
    if len({len(shape) for shape, x in zip(shapes, operands) if np.ndim(x)}) > 1:
      raise ValueError(
          f"pure_callback with vectorized=True cannot tell how to align operands of "
          f"shapes {list(shapes)} under vmap: they differ in rank and do not "
          f"broadcast to the results {list(results)}. Name their core dimensions, as "
          "in signature='(n,k),(k)->(n)', or choose a vmap_method. "
          + _CONTROL_FLOW_NOTE)


def _add_batch_axis(x: Array, dim: int | None, rank: int) -> Array:
  """Gives `x` a leading batch axis, and after it enough of size 1 to reach `rank`."""
  from jax._src.lax import lax  # Not importable yet when callbacks are defined.

  if dim is None:
    return lax.expand_dims(x, range(rank - x.ndim)) if np.ndim(x) else x
  return lax.expand_dims(batching.moveaxis(x, dim, 0), range(1, 1 + rank - x.ndim))


def _with_all_dimensions(axis_data: batching.AxisData, operands: Sequence[Array],
                         dims: Sequence[int | None], *, vmap_method: Layout,
                         result_avals: Sequence[core.ShapedArray], **params: Any
                         ) -> tuple[Sequence[Array], Sequence[int | None]]:
  """Gives absent dimensions size 1, or the host would take a batch axis for one of them."""
  from jax._src.lax import lax  # Not importable yet when callbacks are defined.

  assert vmap_method.absent is not None
  in_operands, in_results = vmap_method.absent
  operands = [lax.expand_dims(x if dim is None else batching.moveaxis(x, dim, 0), axes)
              for x, dim, axes in zip(operands, dims, in_operands)]

  def expanded(aval: core.ShapedArray, axes: Sequence[int]) -> core.ShapedArray:
    sizes = iter(aval.shape)
    return core.ShapedArray(tuple(1 if i in axes else next(sizes)
                                  for i in range(-aval.ndim - len(axes), 0)), aval.dtype)

  results, result_dims = _batching_rule(
      axis_data, operands, [None if dim is None else 0 for dim in dims],
      vmap_method=dataclasses.replace(vmap_method, absent=None),
      result_avals=tuple(map(expanded, result_avals, in_results)), **params)
  return list(map(lax.squeeze, results, in_results)), result_dims


def _batching_rule(axis_data: batching.AxisData, operands: Sequence[Array],
                   dims: Sequence[int | None], **params: Any
                   ) -> tuple[Sequence[Array], Sequence[int | None]]:
  layout = params["vmap_method"]
  if not isinstance(layout, Layout) or all(dim is None for dim in dims):
    return _stock_batching_rule(axis_data, operands, dims, **params)
  if layout.absent:
    return _with_all_dimensions(axis_data, operands, dims, **params)
  _check_alignment(layout, operands, dims)

  layout = dataclasses.replace(layout, batch_rank=layout.batch_rank + 1)
  outer_rank = layout.batch_rank + layout.loop_rank
  operands = [x if core_rank is None else _add_batch_axis(x, dim, outer_rank + core_rank)
              for x, dim, core_rank in zip(operands, dims, layout.core_ranks)]
  avals = [core.ShapedArray((axis_data.size, *aval.shape), aval.dtype)
           for aval in params["result_avals"]]
  callback = params["callback"]
  if isinstance(callback, _BatchedCallback):
    callback = callback.unbatched
  callback = _BatchedCallback(callback, layout.batch_rank, tuple(a.shape for a in avals))
  return bind(callback, layout, operands, avals, params["sharding"]), [0] * len(avals)


_stock_batching_rule = batching.fancy_primitive_batchers[pure_callback_p]
batching.fancy_primitive_batchers[pure_callback_p] = _batching_rule
