"""Remembers which axes of a loop's constants are batch axes, which its jaxprs do not say."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any

from jax._src import core
from jax._src.fork.base import structure
from jax._src.fork.base.hooks import Function

# For a batched jaxpr: the axes of its inputs and outputs under each vmap, innermost first.
_HISTORY = weakref.WeakKeyDictionary[core.Jaxpr, tuple[Any, ...]]()


def remembering(stock: Function) -> Function:
  @functools.wraps(stock)
  def batch_jaxpr_axes(jaxpr: core.Jaxpr, axis_data: Any, in_axes: Sequence[Any],
                       out_axes_dest: Sequence[Any]) -> Any:
    result = stock(jaxpr, axis_data, in_axes, out_axes_dest)
    _HISTORY[result[0]] = (*_HISTORY.get(jaxpr, ()), (tuple(in_axes), tuple(out_axes_dest)))
    return result
  return batch_jaxpr_axes


def batch_axes(loop: structure.Loop) -> list[list[int | None]] | None:
  """For each input of the body, its axis for each axis of the predicate. None if unknown."""
  assert loop.test
  bodies, tests = (_HISTORY.get(jaxpr, ()) for jaxpr in loop.jaxprs)
  in_predicate = [out_axes == (0,) for _, out_axes in tests]
  if len(bodies) != len(tests) or sum(in_predicate) != loop.test.out_avals[0].ndim:
    return None
  found: list[list[int | None]] = [[] for _ in loop.body.invars]
  for (in_axes, _), is_batch_axis in zip(bodies, in_predicate):
    for axes, new in zip(found, in_axes, strict=True):
      if new is not None:
        axes[:] = [axis if axis is None or axis < new else axis + 1 for axis in axes]
      if is_batch_axis:
        axes.insert(0, new)
  return found
