"""Reads an error on the host, and lists the lanes and devices that failed, in program order."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import api, array, checkify, sharding_impls, tree_util
from jax._src.fork.checks import arrays, blame, errors

Index = tuple[int, ...]


def _in_this_process(x: Any) -> Any:
  """Lanes that other processes hold are gathered, so all must be reading the error."""
  if not isinstance(x, array.ArrayImpl) or x.is_fully_addressable:
    return x
  if not x.is_fully_replicated:
    x = api.jit(_identity, out_shardings=sharding_impls.GSPMDSharding.get_replicated(
        x.sharding._device_assignment))(x)
  # On the host, so that indexing starts no computation that the others would have to join.
  return np.asarray(x) if arrays.is_kind(x, np.number) or x.dtype == bool else x


def _identity(x: Any) -> Any:
  return x


def _indexable(error: checkify.Error) -> checkify.Error:
  """Lanes are read one by one, which is slow on a device and fails if they are sharded."""
  if not any(map(np.ndim, error._pred.values())):
    return error
  error = tree_util.tree_map(_in_this_process, error)
  return error._replace(_pred=api.device_get(error._pred), _code=api.device_get(error._code),
                        _payload=tree_util.tree_map(arrays.replicated, error._payload))


def _in_program_order(error: checkify.Error, batched: Any) -> checkify.BatchedError:
  """Sorts the failures of a stacked `error`, and drops NaNs that echo an earlier one."""
  failures = batched.error_mapping
  preds, codes, loops, received = api.device_get(
      (error._pred, error._code, errors.loop_notes(error), error._payload.get(errors.RECEIVED)))

  def rank(at: Index) -> tuple[list[int], bool]:
    code = min(int(codes[effect][at]) for effect, failed in preds.items() if failed[at])
    time = []
    for _, steps, code_in_step in loops:
      if steps is not None and steps[at]:
        time += [code - int(code_in_step[at]), int(steps[at])]  # Which loop, and which step.
    # A screening takes no notes, so any NaN that it alone saw may have been received.
    return [*time, code], (isinstance(failures[at], blame.UnplacedNaNError)
                           or bool(received and received[0][at]))

  ranks = {at: rank(at) for at in failures}
  first = min(ranks.values())
  return checkify.BatchedError({
      at: failures[at] for at in sorted(ranks, key=ranks.__getitem__)
      if ranks[at] == first or not (ranks[at][1] and _is_nan(failures[at]))})


def _is_nan(failure: checkify.JaxException) -> bool:
  if isinstance(failure, errors.DeviceErrors):
    lanes: Any = _indexable(failure.errors)._get_batched_exception()
    return all(map(_is_nan, lanes.error_mapping.values()))
  return isinstance(failure, checkify.NaNError)


def _with_steps(error: checkify.Error, exception: Any) -> Any:
  """Tells each failure the steps of the loops around it, outermost first."""
  if exception is not None and (loops := errors.loop_notes(error)):
    labels = api.device_get([loop.label for loop in loops])
    is_batched = isinstance(exception, checkify.BatchedError)
    for at, each in (exception.error_mapping if is_batched else {(): exception}).items():
      each.loop_steps = tuple(int(x[at]) - 1 for x in map(np.asarray, labels) if x[at])
  return exception


def _by_index(exception: Any) -> dict[Index, checkify.JaxException]:
  if isinstance(exception, errors.DeviceErrors):
    stacked = _indexable(exception.errors)
    failures = _with_steps(stacked, stacked._get_batched_exception())
    found: dict[Index, Any] = _by_index(_in_program_order(stacked, failures))
    for each in found.values():
      errors.extend_traceback(each, exception.traceback_info)
      each.loop_steps = getattr(exception, "loop_steps", ()) + getattr(each, "loop_steps", ())
    return found
  if isinstance(exception, checkify.BatchedError):
    return {outer + inner: each for outer, lane in exception.error_mapping.items()
            for inner, each in _by_index(lane).items()}
  return {(): exception}


def listing_devices(stock: Callable[..., Any]) -> Callable[..., Any]:
  @functools.wraps(stock)
  def get_exception(self: checkify.Error) -> checkify.JaxException | None:
    error = _indexable(self)
    exception = _with_steps(error, stock(error))
    if isinstance(exception, checkify.BatchedError) and errors.RECEIVED in error._pred:
      exception = _in_program_order(error, exception)  # These lanes have met in a collective.
    if isinstance(exception, (errors.DeviceErrors, checkify.BatchedError)):
      return checkify.BatchedError(_by_index(exception))
    return exception
  return get_exception
