"""Finds the branches that are only there to raise an error.

  lax.cond(is_bad(x), lambda: pure_callback(fail, w), lambda: w)

Every device that goes on has taken the other branch, so the result is as replicated as `w`.
"""

from __future__ import annotations

import dis
import functools
import types
from typing import Any

from jax._src import core
from jax._src.fork.base import jaxprs
from jax._src.util import weakref_lru_cache


@weakref_lru_cache
def never_returns(jaxpr: core.Jaxpr) -> bool:
  """Whether each output needs a callback that can only raise. One that none needs may not run."""
  def step(eqn: core.JaxprEqn, operands: list[bool]) -> list[bool]:
    function = getattr(eqn.params.get("callback"), "callback_func", None)
    return [any(operands) or _can_only_raise(function)] * len(eqn.outvars)

  outputs = jaxprs.evaluate(jaxpr, [False] * len(jaxpr.invars), step, lift=lambda _: False)
  return bool(outputs) and all(outputs)


def _can_only_raise(function: Any) -> bool:
  while isinstance(function, functools.partial):
    function = function.func
  return isinstance(function, types.FunctionType) and not any(
      instruction.opname.startswith("RETURN") for instruction in dis.get_instructions(function))
