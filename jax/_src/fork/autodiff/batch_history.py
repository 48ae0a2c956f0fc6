"""Remembers what a batched loop no longer says: the batch axes of its constants, and collectives.

The record travels in the body's debug information, which every transformation hands on.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jax._src import core
from jax._src.fork.base import structure, vma
from jax._src.fork.base.hooks import Function


class _Record(str):
  """Stands in for `debug_info.traced_for`, and reads the same."""
  # The axis of an input under each vmap, innermost first. By variable, so never misapplied.
  axes: dict[core.Var, tuple[int | None, ...]]
  has_collectives: bool


def _record(jaxpr: core.Jaxpr) -> _Record | None:
  name = jaxpr.debug_info.traced_for
  return name if isinstance(name, _Record) else None


def recording(stock: Function) -> Function:
  @functools.wraps(stock)
  def batch_jaxpr_axes(jaxpr: core.Jaxpr, axis_data: Any, in_axes: Sequence[Any],
                       out_axes_dest: Sequence[Any]) -> Any:
    batched, _ = result = stock(jaxpr, axis_data, in_axes, out_axes_dest)
    if _record(batched) is (old := _record(jaxpr)):  # Or else it came from the cache.
      new = _Record(jaxpr.debug_info.traced_for)
      new.axes = {after: (*(old.axes.get(before, ()) if old else ()), axis)
                  for before, after, axis in zip(jaxpr.invars, batched.invars, in_axes)}
      new.has_collectives = had_collectives(jaxpr) or (
          axis_data.name in vma.named_in(jaxpr.effects) and any(result[1]))
      batched._debug_info = batched.debug_info._replace(traced_for=new)
    return result
  return batch_jaxpr_axes


def keeping_record(stock: Function) -> Function:
  @functools.wraps(stock)
  def jvp_jaxpr(jaxpr: core.Jaxpr, *args: Any, **kwargs: Any) -> Any:
    result = stock(jaxpr, *args, **kwargs)
    inherit(jaxpr, result[0])
    return result
  return jvp_jaxpr


def inherit(old: core.Jaxpr, new: core.Jaxpr) -> None:
  """`new` was traced from `old`, and its first inputs are those of `old`."""
  if record := _record(old):
    record.axes.update({after: record.axes[before] for before, after in zip(old.invars, new.invars)
                        if before in record.axes})


def had_collectives(jaxpr: core.Jaxpr) -> bool:
  return bool((record := _record(jaxpr)) and record.has_collectives)


def constant_axes(loop: structure.Loop) -> list[list[int | None]]:
  """For each constant of the body, its axis for each axis of the predicate. Empty if unknown."""
  assert loop.test
  record, rank = _record(loop.body), loop.test.out_avals[0].ndim
  histories = [record.axes.get(var, ()) if record else () for var in loop.body.invars]
  consts, carries = histories[:loop.counts[1]], histories[loop.counts[1]:]
  # A vmap that batches the predicate puts its axis first. Once one has, no other does.
  carry = max(carries, key=len, default=())
  levels = [level for level, axis in enumerate(carry) if axis == 0][-rank:] if rank else []

  def follow(history: Sequence[int | None]) -> list[int | None]:
    axes: list[int | None] = []
    for level, new in enumerate(history):
      axes = [axis if new is None or axis is None or axis < new else axis + 1 for axis in axes]
      axes = [new, *axes] if level in levels else axes
    return axes

  return [follow(history) if len(history) == len(carry) and len(levels) == rank else []
          for history in consts]
