"""Combines error values, so that the first failure in program order is reported.

An `Error` has one slot for each kind and shape of report, and shows the failed slot
with the lowest code. Codes rise along the program and a failed slot is never
overwritten, which settles straight-line code. Every inner jaxpr starts from an empty
error and code 0, and is `absorb`ed by its caller. A loop keeps the error of the first
step that failed.

An error that checkify makes is always a scalar. The devices of a `shard_map` travel
together, as the payload of one `DeviceErrors`. Codes alone cannot say which device
failed first, so where there are named axes an error also has `Note`s.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import checkify, core, effects, tree_util
from jax._src.fork.base import vma
from jax._src.fork.checks import arrays
from jax._src.lax import lax, slicing
from jax._src.typing import Array

Enabled = Collection[Any]

_NO_CODE = np.int32(2 ** 30)  # Of a slot that has not failed. An offset must not make it wrap.


def effect_of(category: Any, payload: Sequence[Any]) -> effects.ErrorEffect:
  """The slot for a report. It ignores shardings, which `record` removes."""
  return effects.ErrorEffect(category, tuple(
      core.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in map(core.typeof, payload)))


@dataclasses.dataclass(frozen=True)
class Note:
  """The category of a slot that never fails, and tells what led up to the first failure.

  Its payload is integers, which are 0 while there is nothing to tell. At level 0 it says
  whether a NaN had come from another device. Each loop around the failure has a higher
  level than those inside it, and holds a `LoopNote`.
  """
  level: int


class LoopNote(NamedTuple):
  """The last two fields are kept only where there are devices to put in order."""
  label: Any  # One more than the step to report.
  steps_begun: Any = None
  code_in_step: Any = None


RECEIVED = effects.ErrorEffect(Note(0), (core.ShapeDtypeStruct((), np.int32),))


def is_note(effect: effects.ErrorEffect) -> bool:
  return isinstance(effect.error_type, Note)


def has_failed(error: checkify.Error) -> Any:
  preds = reports(error)._pred
  return arrays.either(preds.values()) if preds else np.False_


def with_note(error: checkify.Error, effect: effects.ErrorEffect, payload: Sequence[Any]
              ) -> checkify.Error:
  return error._update(effect, np.False_, _NO_CODE, {}, payload)


def note(error: checkify.Error, effect: effects.ErrorEffect, payload: Sequence[Any],
         unless: Any) -> checkify.Error:
  payload = [lax.select(unless, np.int32(0), x) for x in payload]
  if effect in error._payload:
    payload = list(map(lax.max, error._payload[effect], payload))
  return with_note(error, effect, payload)


def record(error: checkify.Error, category: Any, failed: Any, code: Any,
           payload: Sequence[Any], metadata: dict[Any, Any]) -> checkify.Error:
  """Adds a report that comes after all those in `error`."""
  effect = effect_of(category, payload)
  payload = [lax._convert_element_type(arrays.replicated(lax.stop_gradient(x)), weak_type=False)
             if arrays.is_kind(x, np.number) else arrays.replicated(x) for x in payload]
  # A running minimum, unlike a chain of selects, compiles in linear time.
  code = lax.select(failed, code, _NO_CODE)
  if (earlier := error._pred.get(effect)) is not None:
    code = lax.min(error._code[effect], code)
    if payload:  # Or XLA computes the minimum from its start again for each select below.
      code = lax.optimization_barrier(code)
    failed = lax.lt(code, _NO_CODE)
    payload = [lax.select(earlier, *pair) for pair in zip(error._payload[effect], payload)]
  return error._update(effect, failed, code, metadata, payload)


def assert_func(ctx: checkify.CheckifyContext, error: checkify.Error, pred: Any,
                new_error: checkify.JaxException) -> checkify.Error:
  """Adds a check that fails with `new_error` if `pred` is true."""
  code, (payload, tree) = ctx.next_code(), tree_util.tree_flatten(new_error)
  return record(error, new_error.get_effect_type().error_type, pred, np.int32(code), payload,
                {code: tree})


def adopt(error: checkify.Error) -> checkify.Error:
  """Readies an error that other code made, whose unused codes may be anything."""
  return error._replace(_code={effect: lax.select(error._pred[effect], code, _NO_CODE)
                               for effect, code in error._code.items()})


def computed_once(error: checkify.Error) -> checkify.Error:
  """For an error with several readers. XLA would compile its chain of minima into each."""
  codes = tree_util.tree_map(lax.optimization_barrier, adopt(error)._code)
  return error._replace(_code=codes, _pred=failures(codes))


def failures(codes: dict[effects.ErrorEffect, Any]) -> dict[effects.ErrorEffect, Any]:
  return {effect: lax.lt(code, _NO_CODE) for effect, code in codes.items()}


def count_codes(error: checkify.Error) -> int:
  return max(map(int, error._metadata), default=-1) + 1


def absorb(ctx: checkify.CheckifyContext, error: checkify.Error, inner: checkify.Error,
           caller: Any = None) -> checkify.Error:
  """Appends `inner`, whose codes start at 0 and whose tracebacks end at `caller`."""
  offset = ctx.current_code
  ctx.advance(count_codes(inner))
  metadata = {code + offset: _called_from(tree, caller) for code, tree in inner._metadata.items()}
  for effect in filter(is_note, inner._pred):
    unless = has_failed(error)
    if effect != RECEIVED:  # A loop that did not fail has counted its steps in vain.
      unless = lax.bitwise_or(unless, lax.bitwise_not(has_failed(inner)))
    error = note(error, effect, inner._payload[effect], unless)
  for effect, failed in reports(inner)._pred.items():
    code = lax.add(inner._code[effect], np.int32(offset)) if offset else inner._code[effect]
    error = record(error, effect.error_type, failed, code, inner._payload[effect], metadata)
  return error


def _called_from(tree: Any, caller: Any) -> Any:
  # A traceback stops at the enclosing jaxpr, which may be a library's and have many callers.
  if not caller:
    return tree
  exception = tree.unflatten([0] * tree.num_leaves)
  extend_traceback(exception, caller)
  return tree_util.tree_structure(exception)


def extend_traceback(exception: checkify.JaxException, caller: Any) -> None:
  if caller:
    inner = exception.traceback_info
    exception.traceback_info = inner + caller if inner else caller


def only(error: checkify.Error, keep: Callable[[effects.ErrorEffect], bool]) -> checkify.Error:
  def kept(slots: dict[Any, Any]) -> dict[Any, Any]:
    return {effect: x for effect, x in slots.items() if keep(effect)}
  return checkify.Error(kept(error._pred), kept(error._code), error._metadata,
                        kept(error._payload))


def reports(error: checkify.Error) -> checkify.Error:
  """`error` without its notes."""
  return only(error, lambda effect: not is_note(effect))


def union(errors: Sequence[checkify.Error]) -> checkify.Error:
  """All the slots of `errors`. Where several have one, the last is taken."""
  def joined(field: str) -> dict[Any, Any]:
    return {key: x for error in errors for key, x in getattr(error, field).items()}
  return checkify.Error(*map(joined, ("_pred", "_code", "_metadata", "_payload")))


def common_type(types: Sequence[checkify.Error], axes: vma.Axes) -> checkify.Error:
  """An error of avals that can hold any of `types`, and varies over `axes` too."""
  axes |= vma.union(map(vma.of_type, tree_util.tree_leaves(list(types))))
  return tree_util.tree_map(lambda aval: vma.vary_type(aval, axes), union(types))


def blank(type_: checkify.Error) -> checkify.Error:
  """An error of this type in which nothing has failed."""
  return tree_util.tree_map(arrays.zeros, type_)


def widened(type_: checkify.Error, error: checkify.Error) -> checkify.Error:
  """`error`, with the slots and the varying axes of a `common_type`."""
  missing = blank(only(type_, lambda effect: effect not in error._pred))
  return from_leaves(type_, [vma.vary(x, vma.of_type(aval)) for x, aval in zip(
      tree_util.tree_leaves(union([missing, error])), tree_util.tree_leaves(type_), strict=True)])


def from_leaves(type_: checkify.Error, leaves: Sequence[Any]) -> checkify.Error:
  return tree_util.tree_unflatten(tree_util.tree_structure(type_), leaves)


def first_code(error: checkify.Error) -> Any:
  return functools.reduce(lax.min, reports(error)._code.values())


def note_loop(error: checkify.Error, loop: LoopNote) -> checkify.Error:
  """Adds the note of the loop whose error this is."""
  payload = tree_util.tree_leaves(loop)
  inner = max((effect.error_type.level for effect in filter(is_note, error._pred)), default=0)
  return with_note(error, effect_of(Note(inner + 1), payload), payload)


def loop_notes(error: checkify.Error) -> list[LoopNote]:
  """Outermost first."""
  loops = [effect for effect in filter(is_note, error._pred) if effect != RECEIVED]
  return [LoopNote(*error._payload[effect])
          for effect in sorted(loops, key=lambda effect: -effect.error_type.level)]


def first_lane(error: checkify.Error) -> checkify.Error:
  """The error of the lowest lane that failed, for a batched or stacked error."""
  failed = arrays.either(map(arrays.replicated, error._pred.values()))
  rank, size = np.ndim(failed), np.size(failed)
  if core.definitely_equal(size, 0):
    return checkify.init_error
  lane = lax.argmax(lax.reshape(failed, (size,)), 0, np.int32)

  def pick(x: Any) -> Array:
    x = lax.reshape(arrays.replicated(x), (size, *np.shape(x)[rank:]))
    return slicing.dynamic_index_in_dim(x, lane, keepdims=False, allow_negative_indices=False)
  return tree_util.tree_map(pick, error)


@dataclasses.dataclass(frozen=True)
class OnDevices:
  """The category of a `DeviceErrors`. Its payload starts with each slot's failures."""
  slots: tuple[effects.ErrorEffect, ...]


class DeviceErrors(checkify.JaxException):
  """The errors of all devices of a `shard_map`, stacked."""

  def __init__(self, traceback_info: Any, errors: checkify.Error):
    super().__init__(traceback_info)
    self.errors = errors

  def tree_flatten(self) -> tuple[list[Any], Any]:
    return [self.errors], self.traceback_info

  @classmethod
  def tree_unflatten(cls, metadata: Any, payload: Any) -> DeviceErrors:
    return cls(metadata, *payload)

  def get_effect_type(self) -> effects.ErrorEffect:
    return effect_of(OnDevices(tuple(sorted(self.errors._pred))), tree_util.tree_leaves(self))


def is_enabled(effect: effects.ErrorEffect, enabled: Enabled) -> bool:
  if isinstance(category := effect.error_type, OnDevices):
    return any(is_enabled(slot, enabled) for slot in category.slots)
  return category in enabled


def restrict(error: checkify.Error, enabled: Enabled) -> checkify.Error:
  """`error` without the categories that are not enabled."""
  error = only(error, lambda effect: is_enabled(effect, enabled))
  for effect in error._pred:
    if isinstance(effect.error_type, OnDevices):
      keep = [is_note(slot) or is_enabled(slot, enabled) for slot in effect.error_type.slots]
      if not all(keep):
        payload = error._payload[effect]
        masks = [lax.bitwise_and(mask, np.bool_(kept)) for mask, kept in zip(payload, keep)]
        failed = lax.bitwise_and(error._pred[effect], arrays.any_of(arrays.either(masks)))
        error = error._update(effect, failed, error._code[effect], {},
                              [*masks, *payload[len(masks):]])
  return error
