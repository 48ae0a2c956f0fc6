"""Visits the steps of a loop in reverse order, in bounded memory.

The steps are cut into blocks. The residuals of one block fit in memory, so a loop of one block
runs just once more. The first state of each block comes from binomial checkpointing (Griewank,
1992): s checkpoints reverse C(s + r, r) blocks, and run none of them more than r times.

Only loops and arithmetic are used, so the result can be differentiated in turn.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import ad_util, core, lax
from jax._src.fork.base import vma
from jax._src.typing import Array

Values = list[Any]

_DEFAULT_BYTES, _DEFAULT_CHECKPOINTS = 2**20, 32
# The store is filled with zeros at each call. More than this costs a short loop more than it
# saves a long one, which runs each step at most thrice up to 2 * 10**9 steps.
_MOST_SLOTS = 256
_MOST_STEPS = 2**31 - 1
# The schedule is the best one up to this many runs of a step, and only correct beyond.
_MOST_RUNS = 1024


class Plan(NamedTuple):
  checkpoints: int
  block: int  # In steps.


class Steps(NamedTuple):
  """A loop. Each function takes the index of the step first."""
  record: Callable[[Array, Values], tuple[Values, Values]]  # state -> the next state, residuals
  pull_back: Callable[[Array, Values, Values], Values]      # residuals, cotangents -> cotangents
  residual_types: Sequence[core.ShapedArray]


def plan(budget: int, elements: core.DimSize, state: Sequence[Any],
         residuals: Sequence[Any]) -> Plan:
  """Splits the budget of `elements` loops, which have these types, between the two stores."""
  sizes = [elements * sum(map(_bytes, types)) for types in (state, residuals)]
  if not core.is_constant_shape(sizes):  # Exported with symbolic shapes.
    return Plan(_DEFAULT_CHECKPOINTS, 1)
  checkpoint, step = (max(size, 1) for size in sizes)
  total = budget or _DEFAULT_BYTES
  most = max(_MOST_SLOTS, total * _MOST_SLOTS // _DEFAULT_BYTES)
  block = min(max(total // 2 // step, 1), most)
  checkpoints = min((total - block * step) // checkpoint - 1, _MOST_SLOTS)
  return Plan(max(checkpoints, 1 if budget else _DEFAULT_CHECKPOINTS), block)


def _bytes(aval: core.ShapedArray) -> core.DimSize:
  on_device = core.physical_aval(aval)
  return math.prod(on_device.shape) * on_device.dtype.itemsize


def reverse(steps: Steps, plan: Plan, count: Array, state: Values, cotangents: Values) -> Values:
  """Pulls `cotangents` back through the first `count` steps from `state`."""
  slot = lambda i: lax.rem(i, np.int32(plan.block))

  # A step that only leads to a checkpoint is recorded too. That spares compiling it again.
  def record(i: Array, carry: tuple[Values, Values]) -> tuple[Values, Values]:
    state, residuals = steps.record(i, carry[0])
    return state, _write(carry[1], slot(i), residuals)

  def visit(carry: tuple[Any, ...]) -> tuple[Any, ...]:
    """Runs on from the newest checkpoint: to a new one, or to `end` and then back again."""
    end, top, stack, tape, cotangents = carry
    start, *state = _read(stack, top)
    stop = _stop(plan, start, end, top)
    state, tape = lax.fori_loop(start, stop, record, (state, tape))

    def pull_back(carry: tuple[Array, Values]) -> tuple[Array, Values]:
      i = carry[0] - 1
      return i, steps.pull_back(i, _read(tape, slot(i)), carry[1])

    left, cotangents = lax.while_loop(lambda carry: (stop == end) & (carry[0] > start), pull_back,
                                      (end, cotangents))
    stack = _write(stack, lax.min(top + 1, np.int32(plan.checkpoints)), [stop, *state])
    return left, lax.select(stop == end, top - 1, top + 1), stack, tape, cotangents

  zero = lax.full_like(count, 0)
  stack = [lax.lax.broadcast(x, (plan.checkpoints + 1,)) for x in (zero, *state)]
  tape = [lax.lax.broadcast(ad_util.zeros_like_aval(aval), (plan.block,))
          for aval in steps.residual_types]
  stack, tape = vma.vary_tree((stack, tape), vma.of(count))
  return lax.while_loop(lambda carry: carry[0] > 0, visit,
                        (count, zero, stack, tape, cotangents))[-1]


def _stop(plan: Plan, start: Array, end: Array, top: Array) -> Array:
  """The step of the checkpoint after the one in slot `top`, or `end` if one block is left."""
  blocks = lax.div(end - 1 - start, np.int32(plan.block)) + 1
  ahead, behind = _read(vma.vary_tree(list(_reaches(plan.checkpoints)), vma.of(top)), top)
  stride = lax.reduce_max(lax.min(blocks - ahead, behind), (0,))
  return lax.select(blocks == 1, end, start + lax.max(stride, np.int32(1)) * plan.block)


@functools.cache
def _reaches(checkpoints: int) -> np.ndarray:
  """How many blocks r runs reverse ahead of the next checkpoint, and behind it, by slot and r.

  Those ahead have one checkpoint fewer, and those behind have been run once already. The last r
  leaves any number behind, so that no loop is too long for the slots.
  """
  reach = lambda s, r: min(math.comb(s + r, r), _MOST_STEPS)
  enough = bisect.bisect_left(range(_MOST_RUNS), _MOST_STEPS, key=lambda r: reach(checkpoints, r))
  slots = range(checkpoints, -1, -1)
  ahead = [[reach(s - 1, r + 1) for r in range(enough)] for s in slots]
  behind = [[*(reach(s, r) for r in range(enough - 1)), _MOST_STEPS] for s in slots]
  return np.array([ahead, behind], np.int32)


def _read(store: Values, slot: Array) -> Values:
  return [lax.dynamic_index_in_dim(x, slot, keepdims=False, allow_negative_indices=False)
          for x in store]


def _write(store: Values, slot: Array, values: Values) -> Values:
  return [lax.dynamic_update_index_in_dim(x, value, slot, 0, allow_negative_indices=False)
          for x, value in zip(store, values, strict=True)]
