"""Differentiating a loop keeps its checks.

To hoist invariants out of a scan, JAX partially evaluates its body. A check has no
outputs, so that drops it as dead code:

  def step(x, _):
    checkify.check(x > 0, "negative")
    return jnp.log(x), None

  checkify.checkify(jax.grad(lambda x: lax.scan(step, x, length=2)[0]))(-1.)

Checks are kept only there. Other partial evaluations split off a linear function,
and must drop the checks on its tangents, which cannot be transposed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jax._src import config, core, effects

# In the trace context, because partial evaluations are cached.
_hoisting = config.State[bool]("hoisting_checked_loop", False, "Internal to checkify.",
                               include_in_trace_context=True)


class _WhileHoisting(type):
  def __instancecheck__(cls, effect: object) -> bool:
    return isinstance(effect, effects.ErrorEffect) and _hoisting.value


class _KeptCheck(effects.Effect, metaclass=_WhileHoisting):
  """Stands for ErrorEffect in a table that matches effects by type."""

effects.partial_eval_kept_effects.add_type(_KeptCheck)


def keeping_checks(stock: Callable[..., Any]) -> Callable[..., Any]:
  """For a function that hoists out of the loop body or the scan among its arguments."""
  @functools.wraps(stock)
  def hoist(*args: Any) -> Any:
    has_checks = any(isinstance(effect, effects.ErrorEffect) for arg in args
                     if isinstance(arg, (core.Jaxpr, core.JaxprEqn)) for effect in arg.effects)
    if not has_checks:
      return stock(*args)
    with _hoisting(True):
      return stock(*args)
  return hoist
