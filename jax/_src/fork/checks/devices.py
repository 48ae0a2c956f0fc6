"""The device that failed first is named first, and one that was only sent its NaN is not named.

  lax.psum(jnp.log(x), "i")  # Every device has a NaN after the sum, but one made it.

Each device notes in its own error whether a collective brought it a NaN, so nothing more
is sent. `reading` compares them. The lanes of a named vmap count as devices.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import checkify, core
from jax._src.fork.checks import arrays, errors
from jax._src.lax import lax


def are_several() -> bool:
  """Whether the code being checked runs along a named axis."""
  return any(name is not core.no_axis_name for name in core.get_axis_env().axis_sizes)


def _note_received(error: checkify.Error, before: checkify.Error, received: Any) -> checkify.Error:
  return errors.note(error, errors.RECEIVED, [lax.convert_element_type(received, np.int32)],
                     unless=errors.has_failed(before))


def after_collective(error: checkify.Error, before: checkify.Error, operands: Sequence[Any],
                     outs: Sequence[Any]) -> checkify.Error:
  """`before` is the error without the collective's own checks."""
  if not (outs := arrays.inexact(outs)):
    return error
  received = arrays.either(map(arrays.has_nan, outs))
  for x in arrays.inexact(operands):
    received = lax.bitwise_and(received, lax.bitwise_not(arrays.has_nan(x)))
  return _note_received(error, before, received)


def after_shard_map(error: checkify.Error, stacked: checkify.Error) -> checkify.Error:
  """A collective in a nested shard_map may be over the axes of the one around it."""
  if errors.RECEIVED not in stacked._pred or not are_several():
    return error
  received = lax.gt(stacked._payload[errors.RECEIVED][0], np.int32(0))
  at_fault = arrays.any_of(lax.bitwise_and(errors.has_failed(stacked), lax.bitwise_not(received)))
  return _note_received(error, error,
                        lax.bitwise_and(arrays.any_of(received), lax.bitwise_not(at_fault)))
