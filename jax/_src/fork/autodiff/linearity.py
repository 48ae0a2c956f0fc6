"""Proves from its jaxpr that a function is linear, or finds the operation that is not.

Transposition cannot tell: it silently drops the 1 of `g + 1`. So each value is classed as zero,
constant or linear. An operation is linear in some operands if its JVP in them ignores their
values. A constant operand scales them if the JVP in that constant needs them, as in `x * g`, and
else is added to them, as in `x + g`. So products need no list.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import ad_util, api_util, core, dispatch, dtypes, lax, source_info_util, util
from jax._src import flattree as ft
from jax._src.fork.base import jaxprs, structure
from jax._src.interpreters import ad
from jax._src.interpreters import partial_eval as pe


class Kind(enum.Enum):
  ZERO = enum.auto()
  CONSTANT = enum.auto()
  LINEAR = enum.auto()


class Fault(NamedTuple):
  """Stands for a value that is none of those. It matters only if it reaches an output."""
  problem: str
  line: str = ""  # The innermost of the user's.


Value = Kind | Fault
# Their JVPs hide that each result is just the operand in its place.
_IDENTITIES = (ad_util.stop_gradient_p, dispatch.device_put_p, lax.optimization_barrier_p)
_NOT_LINEAR = "applies `{}` to the cotangent, which is not linear or has no transpose"
_OFFSET = "joins the cotangent by `{}` with a term that does not depend on it, and may not be zero"


def first_fault(jaxpr: core.Jaxpr, is_linear: Sequence[bool]) -> Fault | None:
  for value in _evaluate(jaxpr, [Kind.LINEAR if x else Kind.CONSTANT for x in is_linear]):
    if isinstance(value, Fault):
      return value
    if value is Kind.CONSTANT:
      return Fault("returns a term that does not depend on the cotangent, and may not be zero")
  return None


def _evaluate(jaxpr: core.Jaxpr, args: Sequence[Value]) -> list[Value]:
  return jaxprs.evaluate(jaxpr, args, _step, lift=_of_constant)


def _of_constant(x: Any) -> Kind:
  known = not isinstance(x, core.Tracer) and _has_dtype(core.typeof(x), np.number)
  return Kind.ZERO if known and not np.any(np.asarray(x)) else Kind.CONSTANT


def _has_dtype(aval: core.AbstractValue, category: Any) -> bool:
  return isinstance(aval, core.ShapedArray) and dtypes.issubdtype(aval.dtype, category)


def _varies(value: Value) -> bool:
  return value not in (Kind.ZERO, Kind.CONSTANT)


def _fault(eqn: core.JaxprEqn, problem: str, causes: Sequence[Value] = ()) -> Fault:
  own = Fault(problem.format(eqn.primitive.name))
  return next((value for value in causes if isinstance(value, Fault)), own)


def _join(eqn: core.JaxprEqn, a: Value, b: Value) -> Value:
  """A value that may be either."""
  if a is Kind.ZERO or b is Kind.ZERO or a is b:
    return b if a is Kind.ZERO else a
  return _fault(eqn, _OFFSET, [a, b])


def _step(eqn: core.JaxprEqn, operands: list[Value]) -> list[Value]:
  return [x._replace(line=source_info_util.summarize(eqn.source_info))
          if isinstance(x, Fault) and not x.line else x for x in _results(eqn, operands)]


def _results(eqn: core.JaxprEqn, operands: list[Value]) -> list[Value]:
  if all(value is Kind.CONSTANT for value in operands):
    return [Kind.CONSTANT] * len(eqn.outvars)
  if eqn.primitive in _IDENTITIES:
    return operands
  match structure.of(eqn.primitive, eqn.params):
    case structure.Call(linear_operands=int(count)):
      return _declared(eqn, *util.split_list(operands, [len(operands) - count]))
    case structure.Call() as call:
      return _evaluate(call.jaxpr, call.inputs(operands))
    case structure.Mapped() as mapped if len(mapped.jaxprs[0].outvars) == len(eqn.outvars):
      return _evaluate(mapped.jaxprs[0], operands)
    case structure.Branches() as branches if not _varies(operands[0]):
      results = [_evaluate(branch, operands[1:]) for branch in branches.jaxprs]
      return [functools.reduce(functools.partial(_join, eqn), each) for each in zip(*results)]
    case structure.Loop() as loop:
      return _loop(eqn, loop, operands)
  return _operation(eqn, operands)


def _declared(eqn: core.JaxprEqn, fixed: list[Value], linear: list[Value]) -> list[Value]:
  """A primitive whose caller vouches that it is linear in its last operands."""
  value = functools.reduce(functools.partial(_join, eqn), [Kind.ZERO, *linear])
  return [_fault(eqn, _NOT_LINEAR, fixed) if any(map(_varies, fixed)) else value] * len(eqn.outvars)


def _loop(eqn: core.JaxprEqn, loop: structure.Loop, operands: list[Value]) -> list[Value]:
  test_consts, consts, carry, xs = loop.split(operands)
  while True:
    after, ys = util.split_list(_evaluate(loop.body, consts + carry + xs), [len(carry)])
    joined = [_join(eqn, a, b) for a, b in zip(carry, after)]
    if all(a is b for a, b in zip(carry, joined)):
      break
    carry = joined
  if loop.test and _varies(_evaluate(loop.test, test_consts + carry)[0]):
    return [Fault("runs a loop whose number of steps depends on the cotangent")] * len(carry)
  return carry + ys


def _operation(eqn: core.JaxprEqn, operands: list[Value]) -> list[Value]:
  transposes = eqn.primitive in ad.primitive_transposes or eqn.primitive in ad.fancy_transposes
  if not any(map(_varies, operands)):
    if transposes and len(operands) == 1:  # Such as the cast of an integer 0.
      return operands * len(eqn.outvars)
    zeros: list[Value] = [
        Kind.LINEAR if x is Kind.ZERO and _has_dtype(var.aval, np.inexact) else Kind.CONSTANT
        for x, var in zip(operands, eqn.invars)]
    results = _operation(eqn, zeros) if Kind.LINEAR in zeros else [Kind.CONSTANT] * len(eqn.outvars)
    return [Kind.ZERO if x is Kind.LINEAR else Kind.CONSTANT for x in results]

  failure: list[Value] = [_fault(eqn, _NOT_LINEAR, operands)] * len(eqn.outvars)
  if not transposes or any(isinstance(x, Fault) for x in operands):
    return failure
  linear = [x is Kind.LINEAR for x in operands]
  if not all(effect is _Effect.ADDS for effect in _effects(eqn, linear, linear)):
    return failure
  if _hides_an_offset(eqn, operands):
    return [_fault(eqn, _OFFSET)]
  for i, (x, var) in enumerate(zip(operands, eqn.invars)):
    if x is Kind.CONSTANT and _has_dtype(var.aval, np.inexact) and _Effect.ADDS in _effects(
        eqn, [j == i for j in range(len(operands))], linear):
      return [_fault(eqn, _OFFSET)] * len(eqn.outvars)
  return [Kind.LINEAR] * len(eqn.outvars)


def _hides_an_offset(eqn: core.JaxprEqn, operands: list[Value]) -> bool:
  """A scatter passes on the elements that it does not scale, and a gather fills in a parameter."""
  if eqn.primitive is lax.scatter_mul_p:
    return operands[0] is Kind.CONSTANT
  fills = eqn.primitive is lax.gather_p and eqn.params["mode"] is lax.GatherScatterMode.FILL_OR_DROP
  return fills and abs(eqn.params["fill_value"] or 0) > 0  # The default, NaN, marks a bad index.


class _Effect(enum.Enum):
  NONE = enum.auto()
  ADDS = enum.auto()
  SCALES = enum.auto()


def _effects(eqn: core.JaxprEqn, perturbed: list[bool], linear: list[bool]) -> list[_Effect]:
  """For each result, whether `perturbed` gives it a tangent, and whether that needs `linear`."""
  types = [var.aval for var in eqn.invars]
  debug = api_util.debug_info("linearity", _effects, (), {}).with_unknown_names()
  with eqn.ctx.manager:
    operation, _ = pe.trace_to_jaxpr_nocache(
        lambda *xs: jaxprs.bind(eqn.primitive, eqn.params, *xs), ft.flatten_args(*types), debug)
    try:
      jvp, has_tangent = ad.jvp_jaxpr(operation, perturbed, False)
    except (NotImplementedError, ValueError):  # It has no JVP, or one that only refuses.
      return [_Effect.NONE] * len(eqn.outvars)

  def effect(tangent: int) -> _Effect:
    used = pe.dce_jaxpr(jvp, [i == len(has_tangent) + tangent for i in range(len(jvp.outvars))])[1]
    return _Effect.SCALES if any(a and b for a, b in zip(used, linear)) else _Effect.ADDS

  return [effect(sum(has_tangent[:i])) if nonzero else _Effect.NONE
          for i, nonzero in enumerate(has_tangent)]
