"""Knows which indices have had the size of their axis added, if they were negative.

  jnp.ones(4)[-100]  # The gather gets -96, which the caller never wrote.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import core
from jax._src.fork.checks import arrays
from jax._src.fork.checks.nan_flow import Facts, Flow
from jax._src.lax import lax, slicing
from jax._src.numpy import indexing

# What JAX does to indices on their way to a gather or a scatter.
_ARRANGING = frozenset({
    lax.broadcast_in_dim_p, lax.concatenate_p, lax.convert_element_type_p, lax.iota_p,
    lax.reshape_p, lax.squeeze_p, lax.stack_p, lax.transpose_p, core.pvary_p})


def wraps(primitive: core.Primitive, traceback: Any) -> bool:
  """Whether an operation is the choice between an index and its sum with the size."""
  return primitive is lax.select_n_p and bool(traceback) and any(
      code in (indexing._normalize_index.__code__, slicing._dynamic_slice_indices.__code__)
      for code in traceback.raw_frames()[0])


def are_wrapped(flow: Flow, indices: Sequence[Any]) -> bool:
  """Whether each of them that is negative has had the size added."""
  return all(flow.facts(x) & (Facts.WRAPPED | Facts.NONNEGATIVE) for x in indices)


def pass_on(flow: Flow, eqn: core.JaxprEqn, operands: Sequence[Any], outs: Sequence[Any]) -> None:
  if len(outs) != 1 or not arrays.is_kind(outs[0], np.signedinteger):
    return
  if (are_wrapped(flow, operands) if eqn.primitive in _ARRANGING
      else wraps(eqn.primitive, eqn.source_info.traceback)):
    flow.learn(outs[0], flow.facts(outs[0]) | Facts.WRAPPED)
