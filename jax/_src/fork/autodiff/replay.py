"""Decides what reverse mode may run a second time, and silences it."""

from __future__ import annotations

from typing import Any

from jax._src import core, debugging, effects, util
from jax._src.fork.base import jaxprs, structure
from jax._src.state import discharge

REFUSAL = "Reverse-mode differentiation does not work for lax.while_loop"

# These only report. What they have said once need not be said again.
_REPORTS = (debugging.DebugEffect, debugging.OrderedDebugEffect, effects.ErrorEffect)
HARMLESS = (core.NamedAxisEffect, core.InternalMutableArrayEffect)


def lasting_effects(*bodies: core.Jaxpr) -> list[effects.Effect]:
  """The effects that can be neither repeated nor left out."""
  return [effect for body in bodies for effect in body.effects
          if not isinstance(effect, _REPORTS + HARMLESS)]


def without_refs(jaxpr: core.Jaxpr) -> core.Jaxpr:
  """A ref that is made inside a step cannot be a residual."""
  has_refs = core.internal_mutable_array_effect in jaxpr.effects
  return discharge.discharge_state(jaxpr) if has_refs else jaxpr


def _reports(holder: core.Jaxpr | core.JaxprEqn) -> bool:
  return any(isinstance(effect, _REPORTS) for effect in holder.effects)


def silenced(jaxpr: core.Jaxpr) -> core.Jaxpr:
  """`jaxpr` without its prints, debug callbacks and checks."""
  return _silenced(jaxpr) if _reports(jaxpr) else jaxpr


@util.weakref_lru_cache
def _silenced(jaxpr: core.Jaxpr) -> core.Jaxpr:
  def step(eqn: core.JaxprEqn, operands: list[Any]) -> list[Any]:
    changes = {}
    if _reports(eqn):
      if not (shape := structure.of(eqn.primitive, eqn.params)) and not eqn.outvars:
        return []
      if shape and shape.with_jaxprs is not dict:
        changes = shape.with_jaxprs(*map(silenced, shape.jaxprs))
    with jaxprs.context(eqn):
      return jaxprs.bind(eqn.primitive, eqn.params, *operands, **changes)

  return jaxprs.trace_like(jaxpr, lambda *args: jaxprs.evaluate(jaxpr, args, step))
