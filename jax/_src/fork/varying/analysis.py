"""Predicts the types in a jaxpr whose inputs come to vary over more axes.

For one axis, each variable gets a bit mask of the inputs that would pass the axis
on to it. Masks are cached by jaxpr, so a fixed point costs no tracing, however
deep the loops or long the chain of carries.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence

from jax._src import core, dtypes, source_info_util
from jax._src.fork.base import jaxprs, structure, vma
from jax._src.fork.base.vma import Axes
from jax._src.interpreters import partial_eval as pe
from jax._src.util import weakref_lru_cache

_PLAIN_TYPES = {core.ShapedArray, core.AbstractToken}


def output_axes(jaxpr: core.Jaxpr, inputs: Sequence[Axes]) -> list[Axes]:
  """The axes of the outputs, when the inputs vary over `inputs`."""
  outputs = [vma.of_type(aval) for aval in jaxpr.out_avals]
  for axis in _gained(jaxpr, inputs):
    hits = _through(jaxpr, axis, [int(axis in axes) for axes in inputs])
    outputs = [axes | {axis} if hit else axes for axes, hit in zip(outputs, hits)]
  return outputs


def carry_axes(body: core.Jaxpr, consts: Sequence[Axes], carry: Sequence[Axes],
               xs: Sequence[Axes] = (), test: core.Jaxpr | None = None,
               test_consts: Sequence[Axes] = ()) -> list[Axes]:
  """The least axes of a loop's carry that its body keeps.

  An axis that `test`, the predicate, gains goes to every carry that moves.
  """
  carry = [axes | vma.of_type(aval) for axes, aval in zip(carry, body.out_avals)]
  gained = _gained(body, [*consts, *carry, *xs])
  if test:
    gained |= _gained(test, [*test_consts, *carry])
  for axis in gained:
    has = lambda group, axis=axis: [int(axis in axes) for axes in group]
    hits = _settle(body, axis, has(consts), has(carry), has(xs), test, has(test_consts))
    carry = [axes | {axis} if hit else axes for axes, hit in zip(carry, hits)]
  return carry


def _gained(jaxpr: core.Jaxpr, inputs: Sequence[Axes]) -> Axes:
  """The axes that some input has, and was not traced with. No other can spread."""
  return vma.union(axes - vma.of_type(aval) for axes, aval in zip(inputs, jaxpr.in_avals))


def moving_carries(body: core.Jaxpr) -> list[bool]:
  """Which carries of a while loop are not simply handed on."""
  first = len(body.invars) - len(body.outvars)
  return [source != first + i for i, source in enumerate(pe._jaxpr_forwarding(body))]


def _settle(body: core.Jaxpr, axis: Hashable, consts: list[int], carry: list[int],
            xs: list[int], test: core.Jaxpr | None, test_consts: list[int]) -> list[int]:
  inputs, first = consts + carry + xs, len(consts)
  carried = slice(first, first + len(carry))
  sources = _sources(body, axis)[:len(carry)]
  moving = moving_carries(body) if test else [False] * len(carry)
  order = list(enumerate(sources))
  while True:
    before = inputs[carried]
    predicate = _through(test, axis, test_consts + before)[0] if test else 0
    for i, its_sources in order:
      inputs[first + i] |= predicate if moving[i] else 0
      for source in its_sources:
        inputs[first + i] |= inputs[source]
    if inputs[carried] == before:
      return before
    order.reverse()  # A chain of carries then settles at once, whichever way it runs.


def _through(jaxpr: core.Jaxpr, axis: Hashable, inputs: Sequence[int]) -> list[int]:
  """The masks of the outputs, given those of the inputs."""
  return [_merged(inputs[i] for i in sources) for sources in _sources(jaxpr, axis)]


def _merged(masks: Iterable[int]) -> int:
  return functools.reduce(operator.or_, masks, 0)


@weakref_lru_cache
def _sources(jaxpr: core.Jaxpr, axis: Hashable) -> list[list[int]]:
  """For each output, the inputs that would pass `axis` on to it."""
  # A variable that already varies cannot gain the axis, and keeps mask 0. That also
  # stops the flow at a psum, whose operand always varies.
  def gained(variables: Sequence[core.Var], masks: Sequence[int]) -> list[int]:
    return [mask if isinstance(var.aval, core.ShapedArray) and axis not in var.aval.mat.varying
            else 0 for var, mask in zip(variables, masks)]

  def step(eqn: core.JaxprEqn, inputs: list[int]) -> list[int]:
    if not any(inputs):
      return [0] * len(eqn.outvars)
    return gained(eqn.outvars, _eqn_masks(eqn, axis, inputs))

  inputs = gained(jaxpr.invars, [1 << i for i in range(len(jaxpr.invars))])
  return [[i for i in range(mask.bit_length()) if mask >> i & 1]
          for mask in jaxprs.evaluate(jaxpr, inputs, step, lift=lambda _: 0)]


def _eqn_masks(eqn: core.JaxprEqn, axis: Hashable, inputs: list[int]) -> list[int]:
  match structure.of(eqn.primitive, eqn.params):
    case structure.Call(fixed_types=False) as call:
      return _through(call.jaxpr, axis, call.inputs(inputs))
    case structure.Branches(branches):
      results = [_through(branch, axis, inputs[1:]) for branch in branches]
      return [inputs[0] | _merged(masks) for masks in zip(*results)]
    case structure.Loop() as loop:
      test_consts, consts, carry, xs = loop.split(inputs)
      carry = _settle(loop.body, axis, consts, carry, xs, loop.test, test_consts)
      return carry + _through(loop.body, axis, consts + carry + xs)[len(carry):]
  return [_merged(inputs)] * len(eqn.outvars)


def is_cotangent_sum(eqn: core.JaxprEqn) -> bool:
  return (eqn.primitive.name == "psum_invariant"
          and source_info_util.Scope(vma.COTANGENT_SUM) in eqn.source_info.name_stack.stack)


def written_collectives(*bodies: core.Jaxpr) -> Axes:
  """The axes of collectives that the program itself asks for.

  Devices along such an axis must all take the same branch, or they would hang.
  """
  return _collective_axes(bodies, lambda eqn: not is_cotangent_sum(eqn))


def cotangent_sums(*bodies: core.Jaxpr) -> Axes:
  return _collective_axes(bodies, is_cotangent_sum)


def implicit_sums(jaxpr: core.Jaxpr) -> Axes:
  """The axes along which devices meet only because a gradient is summed."""
  return cotangent_sums(jaxpr) - written_collectives(jaxpr)


def follows_sum(jaxpr: core.Jaxpr, axes: Axes, inputs: Sequence[int] | None = None) -> list[int]:
  """Which outputs depend on a cotangent sum over `axes`, or on the `inputs` that are set."""
  def step(eqn: core.JaxprEqn, operands: list[int]) -> list[int]:
    if not (any(operands) or axes & vma.named_in(eqn.effects)):
      return [0] * len(eqn.outvars)
    match structure.of(eqn.primitive, eqn.params):
      case structure.Call() as call:
        return follows_sum(call.jaxpr, axes, call.inputs(operands))
      case structure.Branches(branches):
        results = [follows_sum(branch, axes, operands[1:]) for branch in branches]
        return [operands[0] | _merged(each) for each in zip(*results)]
      case structure.Loop() as loop:
        test_consts, consts, carry, xs = loop.split(operands)
        while True:
          outputs = follows_sum(loop.body, axes, consts + carry + xs)
          trips = follows_sum(loop.test, axes, test_consts + carry)[0] if loop.test else 0
          if (grown := [x | y | trips for x, y in zip(carry, outputs)]) == carry:
            return carry + outputs[len(carry):]
          carry = grown
    sums = is_cotangent_sum(eqn) or axes & cotangent_sums(*structure.jaxprs_in(eqn.params))
    return [int(any(operands) or bool(sums))] * len(eqn.outvars)

  return jaxprs.evaluate(jaxpr, inputs or [0] * len(jaxpr.invars), step, lift=lambda _: 0)


def _collective_axes(bodies: Sequence[core.Jaxpr],
                     counts: Callable[[core.JaxprEqn], bool]) -> Axes:
  return vma.union(
      vma.named_in(eqn.effects) for body in bodies if vma.named_in(body.effects)
      for eqn in jaxprs.equations(body)
      if eqn.effects and eqn.primitive.name != "axis_index"
      and not structure.jaxprs_in(eqn.params) and counts(eqn))


def has_fixed_types(eqn: core.JaxprEqn, shape: structure.Shape | None) -> bool:
  """Whether a parameter, or a ref that no jaxpr takes, fixes the types of the equation."""
  if shape and (shape.fixed_types or shape.jaxprs):
    return shape.fixed_types
  return not {type(var.aval) for var in (*eqn.invars, *eqn.outvars)} <= _PLAIN_TYPES


def must_retrace(axes: Axes, *bodies: core.Jaxpr) -> bool:
  """Whether the Python behind `bodies` may do something else once inputs gain `axes`."""
  return any(_must_retrace(body, axes) for body in bodies)


@weakref_lru_cache
def _must_retrace(jaxpr: core.Jaxpr, axes: Axes) -> bool:
  return any(_depends_on_types(eqn, axes) for eqn in jaxpr.eqns)


def _depends_on_types(eqn: core.JaxprEqn, axes: Axes) -> bool:
  name, shape = eqn.primitive.name, structure.of(eqn.primitive, eqn.params)
  # Whether a gradient is summed over devices depends on the types that it is taken at.
  for scope in eqn.source_info.name_stack.stack:
    if type(scope) is source_info_util.Transform and scope.name in ("jvp", "transpose"):
      return True
  if name.startswith("random_"):  # Samplers refuse parameters that vary more than their key.
    return any(_is_key(var.aval) and axes - vma.of_type(var.aval) for var in eqn.invars)
  # Retyping a custom_jvp promotes all of its outputs alike, which is right for one.
  if has_fixed_types(eqn, shape) and (name != "custom_jvp_call" or len(eqn.outvars) > 1):
    return True
  return bool(shape and not isinstance(shape, structure.Opaque)
              and must_retrace(axes, *shape.jaxprs))


def _is_key(aval: core.AbstractValue) -> bool:
  return isinstance(aval, core.ShapedArray) and dtypes.issubdtype(aval.dtype, dtypes.prng_key)
