"""An error as it leaves a branch, or goes round a loop: only its codes and payloads.

XLA compiles a kernel for each scalar that a branch or a step returns, and runs it in every step.
A code already tells whether its slot has failed, and a note never does.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import checkify, tree_util
from jax._src.fork.checks import errors
from jax._src.lax import lax

Slots = dict[Any, Any]


def _needed(error: checkify.Error) -> tuple[Slots, Slots]:
  return errors.reports(error)._code, error._payload


def _split(type_: checkify.Error, packed: Sequence[Any]) -> tuple[Slots, Slots]:
  return tree_util.tree_unflatten(tree_util.tree_structure(_needed(type_)), packed)


def avals(type_: checkify.Error) -> list[Any]:
  return tree_util.tree_leaves(_needed(type_))


def pack(type_: checkify.Error, error: checkify.Error) -> list[Any]:
  """`error`, widened to an `errors.common_type`."""
  return tree_util.tree_leaves(_needed(errors.adopt(errors.widened(type_, error))))


def unpack(type_: checkify.Error, packed: Sequence[Any]) -> checkify.Error:
  codes, payloads = _split(type_, packed)
  error = checkify.Error(errors.failures(codes), codes, type_._metadata, payloads)
  for effect in filter(errors.is_note, payloads):
    error = errors.with_note(error, effect, payloads[effect])
  return error


def first_of(type_: checkify.Error, old: checkify.Error, later: checkify.Error) -> list[Any]:
  """A loop's error after one more step, packed."""
  if received := old._payload.get(errors.RECEIVED):
    later = errors.note(later, errors.RECEIVED, received, unless=np.False_)
  return list(map(functools.partial(lax.select, errors.has_failed(old)),
                  tree_util.tree_leaves(_needed(old)), pack(type_, later)))


def first_of_each(type_: checkify.Error, old: checkify.Error, later: checkify.Error) -> list[Any]:
  """As `first_of`, but for each slot alone. A screening may test a NaN one step late."""
  codes, payloads = _split(type_, pack(type_, later))
  for effect in codes:
    codes[effect], payloads[effect] = tree_util.tree_map(
        functools.partial(lax.select, old._pred[effect]),
        (old._code[effect], old._payload[effect]), (codes[effect], payloads[effect]))
  return tree_util.tree_leaves((codes, payloads))
