"""Swaps each product that has a tangent operand for its twin, inside jaxprs too.

A value is a tangent if it is inexact and computed from a tangent.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import core, dtypes, util
from jax._src.fork.base import hooks, jaxprs, structure

Flags = Sequence[bool]  # Which of some values are tangents.
Params = dict[str, Any]


class Twin(NamedTuple):
  primitive: core.Primitive
  linear: slice  # The operands that the product is linear in.

twins: dict[core.Primitive, Twin] = {}


def can_be_tangent(aval: core.AbstractValue) -> bool:
  aval = getattr(aval, "inner_aval", aval)  # A Ref can hold one.
  return isinstance(aval, core.ShapedArray) and dtypes.issubdtype(aval.dtype, np.inexact)


def operation(primitive: core.Primitive, params: Params, avals: Sequence[core.AbstractValue],
              tangents: Flags) -> tuple[core.Primitive, Params, Flags | None]:
  """What to bind instead, and which results are tangents, or None if all are."""
  if twin := twins.get(primitive):
    if any(tangents[twin.linear]) and _is_comparable(primitive, params, avals):
      return twin.primitive, params, None
  elif shape := structure.of(primitive, params):
    changes, results = _RULES.get(primitive.name, _default_rule)(primitive, shape, params, tangents)
    return primitive, params | changes if changes else params, results
  return primitive, params, None


def _is_comparable(primitive: core.Primitive, params: Params, avals: Sequence[Any]) -> bool:
  # An unreduced value is a sum that has not been taken yet, so it cannot be tested.
  return not (primitive.is_high(*avals, **params)
              or any(a.sharding.spec.unreduced or a.mat.unreduced for a in avals))


@util.weakref_lru_cache
def _changed(jaxpr: core.Jaxpr, tangents: tuple[bool, ...]) -> tuple[core.Jaxpr | None, Flags]:
  """The rewritten jaxpr, or None if it is the same, which the cache would keep alive."""
  eqns = []

  def step(eqn: core.JaxprEqn, operands: list[bool]) -> list[bool]:
    eqns.append(eqn)
    if not any(operands):
      return [False] * len(eqn.outvars)
    primitive, params, results = operation(
        eqn.primitive, eqn.params, [a.aval for a in eqn.invars], operands)
    if primitive is not eqn.primitive or params is not eqn.params:
      eqns[-1] = eqn.replace(primitive=primitive, params=params)
    return [(results is None or results[i]) and can_be_tangent(v.aval)
            for i, v in enumerate(eqn.outvars)]

  # The flags may begin with those of the constants.
  consts, args = util.split_list(tangents, [len(tangents) - len(jaxpr.invars)])
  results = jaxprs.evaluate(jaxpr, args, step, lift=lambda _: False, consts=consts or None)
  changed = any(new is not old for new, old in zip(eqns, jaxpr.eqns))
  return (jaxpr.replace(eqns=eqns) if changed else None), results


def _jaxpr(jaxpr: core.Jaxpr, tangents: Flags) -> tuple[core.Jaxpr, Flags]:
  changed, results = _changed(jaxpr, tuple(tangents))
  return changed or jaxpr, results


# A rule returns the parameters that change, and which results are tangents, or None if all are.
Rewritten = tuple[Params, Flags | None]


def _default_rule(primitive: core.Primitive, shape: structure.Shape, params: Params,
                  tangents: Flags) -> Rewritten:
  match shape:
    case structure.Call():
      jaxpr, results = _jaxpr(shape.jaxpr, shape.inputs(tangents))
      return shape.with_jaxprs(jaxpr), results
    case structure.Mapped([jaxpr]):
      jaxpr, results = _jaxpr(jaxpr, tangents)
      return shape.with_jaxprs(jaxpr), results or None  # Or it returns them in refs.
    case structure.Branches():
      branches, flags = util.unzip2(_jaxpr(branch, tangents[1:]) for branch in shape.jaxprs)
      return shape.with_jaxprs(*branches), list(map(any, zip(*flags)))
    case structure.Loop():
      return _loop(shape, tangents)
    case structure.Opaque() if not isinstance(shape, structure.Combiner):
      if any(eqn.primitive in twins for jaxpr in shape.jaxprs for eqn in jaxprs.equations(jaxpr)):
        hooks.warn(
            f"jax.strong_zeros cannot change the products inside {primitive}, which a derivative "
            "rule applies to a tangent. There, zero times infinity or NaN is still NaN.")
  return {}, None


def _loop(loop: structure.Loop, tangents: Flags) -> Rewritten:
  _, consts, carry, xs = loop.split(tangents)
  while True:
    body, results = _jaxpr(loop.body, consts + carry + xs)
    if (wider := [a or b for a, b in zip(carry, results)]) == carry:
      return loop.with_jaxprs(body, *loop.jaxprs[1:]), [*carry, *results[len(carry):]]
    carry = wider


def _linear_solve(primitive: core.Primitive, call: structure.Shape, params: Params,
                  tangents: Flags) -> Rewritten:
  """The operator, the solver and their transposes are all applied to tangents."""
  solves = params["jaxprs"]
  return {"jaxprs": solves._make(jaxpr and _after(jaxpr, count)
                                 for jaxpr, count in zip(solves, params["const_lengths"]))}, None


def _linear_call(primitive: core.Primitive, call: structure.Shape, params: Params,
                 tangents: Flags) -> Rewritten:
  def transpose_thunk() -> tuple[core.Jaxpr, Any]:
    jaxpr, consts = params["transpose_thunk"]()
    return _after(jaxpr, len(consts) + params["num_res"]), consts

  changes, results = _default_rule(primitive, call, params, tangents)
  return changes | {"transpose_thunk": transpose_thunk}, results


def _remat_opt(primitive: core.Primitive, call: structure.Shape, params: Params,
               tangents: Flags) -> Rewritten:
  """The function itself replaces its forward rule, if the residuals go unused."""
  def fun_jaxpr_thunk() -> tuple[core.Jaxpr, Any]:
    jaxpr, consts = params["fun_jaxpr_thunk"]()
    own = tangents[len(tangents) - len(call.jaxprs[0].invars) + params["num_consts"]:]
    return _jaxpr(jaxpr, [*[False] * (len(jaxpr.invars) - len(own)), *own])[0], consts

  changes, results = _default_rule(primitive, call, params, tangents)
  return changes | {"fun_jaxpr_thunk": fun_jaxpr_thunk}, results


def _after(jaxpr: core.Jaxpr, count: int) -> core.Jaxpr:
  """Rewrites a jaxpr whose inputs are tangents, but for the first `count`."""
  return _jaxpr(jaxpr, [i >= count for i in range(len(jaxpr.invars))])[0]


# For calls that hold a second function. By name, because these primitives do not exist yet.
_RULES = {"custom_linear_solve": _linear_solve, "linear_call": _linear_call,
          "remat_opt": _remat_opt}
