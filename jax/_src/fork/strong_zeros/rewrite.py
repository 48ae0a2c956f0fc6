"""Swaps each product that has a tangent operand for its twin, inside jaxprs too.

A value is a tangent if it is inexact and computed from a tangent.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import core, dtypes, util
from jax._src.fork.base import structure

Flags = tuple[bool, ...]  # Which of some values are tangents.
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
  elif rule := _RULES.get(primitive.name):
    changes, results = rule(params, tangents)
    return primitive, params | changes, results
  return primitive, params, None


def _is_comparable(primitive: core.Primitive, params: Params, avals: Sequence[Any]) -> bool:
  # An unreduced value is a sum that has not been taken yet, so it cannot be tested.
  return not (primitive.is_high(*avals, **params)
              or any(a.sharding.spec.unreduced or a.mat.unreduced for a in avals))


@util.weakref_lru_cache
def _changed(jaxpr: core.Jaxpr, tangents: Flags) -> tuple[core.Jaxpr | None, Flags]:
  """The rewritten jaxpr, or None if it is the same, which the cache would keep alive."""
  # The flags may begin with those of the constants.
  known = {v for v, is_tangent in zip(jaxpr.all_invars[::-1], tangents[::-1]) if is_tangent}
  flags = lambda atoms: tuple(isinstance(a, core.Var) and a in known for a in atoms)
  eqns, changed = [], False
  for eqn in jaxpr.eqns:
    if any(operands := flags(eqn.invars)):
      primitive, params, results = operation(
          eqn.primitive, eqn.params, [a.aval for a in eqn.invars], operands)
      known.update(v for i, v in enumerate(eqn.outvars)
                   if (results is None or results[i]) and can_be_tangent(v.aval))
      if primitive is not eqn.primitive or params is not eqn.params:
        eqn, changed = eqn.replace(primitive=primitive, params=params), True
    eqns.append(eqn)
  return (jaxpr.replace(eqns=eqns) if changed else None), flags(jaxpr.outvars)


def _jaxpr(jaxpr: core.Jaxpr, tangents: Flags) -> tuple[core.Jaxpr, Flags]:
  changed, results = _changed(jaxpr, tangents)
  return changed or jaxpr, results


def _call(key: str, params: Params, tangents: Flags) -> tuple[Params, Flags]:
  jaxpr, results = _jaxpr(params[key], tangents)
  return {key: jaxpr}, results


def _cond(params: Params, tangents: Flags) -> tuple[Params, Flags]:
  branches, results = util.unzip2(_jaxpr(b, tangents[1:]) for b in params["branches"])
  return {"branches": branches}, tuple(map(any, zip(*results)))


def _loop(body: core.Jaxpr, tangents: Flags, start: int, size: int) -> tuple[core.Jaxpr, Flags]:
  """Rewrites a body whose `size` carries begin at operand `start`."""
  while True:
    rewritten, results = _jaxpr(body, tangents)
    before = tangents[start:start + size]
    after = tuple(a or b for a, b in zip(before, results))
    if after == before:
      return rewritten, (*after, *results[size:])
    tangents = (*tangents[:start], *after, *tangents[start + size:])


def _scan(params: Params, tangents: Flags) -> tuple[Params, Flags]:
  consts, carries, _ = params["ft_in"].unpack()
  body, results = _loop(params["jaxpr"], tangents, len(consts), len(carries))
  return {"jaxpr": body}, results


def _while(params: Params, tangents: Flags) -> tuple[Params, Flags]:
  tangents, start = tangents[params["cond_nconsts"]:], params["body_nconsts"]
  body, results = _loop(params["body_jaxpr"], tangents, start, len(tangents) - start)
  return {"body_jaxpr": body}, results


def _linear_solve(params: Params, tangents: Flags) -> tuple[Params, None]:
  """The operator, the solver and their transposes are all applied to tangents."""
  jaxprs, lengths = params["jaxprs"], params["const_lengths"]
  vector = (True,) * (len(tangents) - sum(lengths))
  return {"jaxprs": type(jaxprs)(*(jaxpr and _jaxpr(jaxpr, (False,) * consts + vector)[0]
                                   for jaxpr, consts in zip(jaxprs, lengths)))}, None


def _linear_call(params: Params, tangents: Flags) -> tuple[Params, Flags]:
  def transpose_thunk() -> tuple[core.Jaxpr, Any]:
    jaxpr, consts = params["transpose_thunk"]()
    fixed = len(consts) + params["num_res"]
    return _jaxpr(jaxpr, tuple(i >= fixed for i in range(len(jaxpr.invars))))[0], consts

  changes, results = _call("callee", params, tangents)
  return changes | {"transpose_thunk": transpose_thunk}, results


# By name, because these primitives do not exist yet.
_RULES: dict[str, Callable[[Params, Flags], tuple[Params, Flags | None]]] = {
    **{name: functools.partial(_call, key) for name, key in structure.PARAMETERS.items()},
    "cond": _cond,
    "custom_linear_solve": _linear_solve,
    "linear_call": _linear_call,
    "scan": _scan,
    "shard_map": functools.partial(_call, "jaxpr"),
    "while": _while,
}
