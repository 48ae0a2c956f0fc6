"""Which values XLA may find to be booleans in disguise.

  (x > 0).astype(float) * jnp.log(x)

XLA turns such a product into a select, in which a NaN vanishes. It first removes whatever
does nothing, such as `-(-mask)`, so a result is taken for a mask unless it cannot be one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import core
from jax._src.fork.base import structure
from jax._src.fork.checks import arrays
from jax._src.fork.checks.nan_flow import MASKS, Facts, Flow, common
from jax._src.lax import lax


def pass_on(flow: Flow, eqn: core.JaxprEqn, operands: Sequence[Any], outs: Sequence[Any]) -> None:
  if eqn.primitive is lax.convert_element_type_p and arrays.is_kind(operands[0], np.bool_):
    inherited = MASKS
  else:
    variables = [x for x in operands if arrays.constant(x) is None]
    inherited = common(map(flow.facts, variables)) & MASKS
    # Any argument may be a mask. To follow those through all arithmetic would test everything.
    if not inherited or (len(variables) > 1 and Facts.OWN_MASK not in inherited):
      return
    if _mixes(eqn, operands) or structure.jaxprs_in(eqn.params):  # A call knows better.
      return
  for y in outs:
    if arrays.is_kind(y, np.number):
      flow.learn(y, flow.facts(y) | inherited)


def is_matmul(operands: Sequence[Any], dimension_numbers: Any) -> bool:
  """XLA may write a dot as an elementwise product, if it has one row, column or term."""
  def is_matrix(x: Any, contracted: Sequence[int], batch: Sequence[int]) -> bool:
    long = _long_axes(x)
    return bool(long & {*contracted} and long - {*contracted, *batch})
  return all(map(is_matrix, operands, *dimension_numbers))


def _mixes(eqn: core.JaxprEqn, operands: Sequence[Any]) -> bool:
  if eqn.primitive is lax.dot_general_p:
    return is_matmul(operands, eqn.params["dimension_numbers"])
  return eqn.primitive is lax.reduce_sum_p and bool(_long_axes(operands[0]) & {*eqn.params["axes"]})


def _long_axes(x: Any) -> set[int]:
  return {i for i, n in enumerate(np.shape(x)) if core.is_constant_dim(n) and n > 1}
