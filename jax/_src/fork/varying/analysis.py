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
from jax._src.fork.varying import classic_calls, sums
from jax._src.interpreters import partial_eval as pe
from jax._src.util import weakref_lru_cache

_PLAIN_TYPES = {core.ShapedArray, core.AbstractToken}
_CUSTOM_DERIVATIVES = {"custom_jvp_call", "custom_vjp_call"}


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
  def step(eqn: core.JaxprEqn, inputs: list[int]) -> list[int]:
    if not any(inputs):
      return [0] * len(eqn.outvars)
    return _newly_varying(eqn.outvars, _eqn_masks(eqn, axis, inputs), axis)

  inputs = _newly_varying(jaxpr.invars, [1 << i for i in range(len(jaxpr.invars))], axis)
  return [[i for i in range(mask.bit_length()) if mask >> i & 1]
          for mask in jaxprs.evaluate(jaxpr, inputs, step, lift=lambda _: 0)]


def _newly_varying(variables: Sequence[core.Var], masks: Sequence[int],
                   axis: Hashable) -> list[int]:
  # A variable that already varies cannot gain the axis, and keeps mask 0. That also
  # stops the flow at a psum, whose operand always varies.
  return [mask if isinstance(var.aval, core.ShapedArray) and axis not in var.aval.mat.varying
          else 0 for var, mask in zip(variables, masks)]


def _eqn_masks(eqn: core.JaxprEqn, axis: Hashable, inputs: list[int]) -> list[int]:
  def settle(loop: structure.Loop, masks: list[int]) -> list[int]:
    test_consts, consts, carry, xs = loop.split(masks)
    return _settle(loop.body, axis, consts, carry, xs, loop.test, test_consts)

  shape = structure.of(eqn.primitive, eqn.params)
  if not shape or shape.fixed_types or isinstance(shape, structure.Opaque):
    return [_merged(inputs)] * len(eqn.outvars)
  return _passed_on(shape, inputs, lambda jaxpr, masks: _through(jaxpr, axis, masks), settle)


def _passed_on(shape: structure.Shape, inputs: list[int],
               through: Callable[[core.Jaxpr, Sequence[int]], list[int]],
               settle: Callable[[structure.Loop, list[int]], list[int]]) -> list[int]:
  """The masks of the results of a call, branch or loop. `settle` gives those of a carry."""
  if isinstance(shape, structure.Call):
    return through(shape.jaxpr, shape.inputs(inputs))
  if isinstance(shape, structure.Loop):
    (_, consts, _, xs), carry = shape.split(inputs), settle(shape, inputs)
    return carry + through(shape.body, consts + carry + xs)[len(carry):]
  results = [through(branch, inputs[1:]) for branch in shape.jaxprs]
  return [inputs[0] | _merged(masks) for masks in zip(*results)]


def doubtful_sums(jaxpr: core.Jaxpr, inputs: Sequence[Axes]) -> Axes:
  """The axes of the cotangent sums, where a derivative comes to see values that vary more."""
  def reaches_derivative(axis: Hashable) -> bool:
    reached = []

    def step(eqn: core.JaxprEqn, masks: list[int]) -> list[int]:
      if not any(masks):
        return [0] * len(eqn.outvars)
      reached.append(eqn)
      return _newly_varying(eqn.outvars, _eqn_masks(eqn, axis, masks), axis)

    masks = _newly_varying(jaxpr.invars, [int(axis in axes) for axes in inputs], axis)
    jaxprs.evaluate(jaxpr, masks, step, lift=lambda _: 0)
    return any(map(_holds_derivative, reached))

  summed = _gained(jaxpr, inputs) & sums.cotangent_sums(jaxpr)
  return frozenset(filter(reaches_derivative, summed))


@weakref_lru_cache
def follows_sum(jaxpr: core.Jaxpr, axes: Axes, inputs: tuple[int, ...] = (),
                visit: Callable[[core.JaxprEqn, Axes], None] | None = None) -> Sequence[int]:
  """Which outputs depend on a cotangent sum over `axes`, or on the `inputs` that are set.

  Unlike an axis, this passes through varying values. `visit` gets each equation on the way.
  """
  def through(inner: core.Jaxpr, masks: Sequence[int]) -> list[int]:
    return list(follows_sum(inner, axes, tuple(masks), visit))

  def settle(loop: structure.Loop, masks: list[int]) -> list[int]:
    test_consts, consts, carry, xs = loop.split(masks)
    while True:
      trips = through(loop.test, test_consts + carry)[0] if loop.test else 0
      grown = [x | y | trips for x, y in zip(carry, through(loop.body, consts + carry + xs))]
      if grown == carry:
        return carry
      carry = grown

  def step(eqn: core.JaxprEqn, masks: list[int]) -> list[int]:
    if not (any(masks) or axes & vma.named_in(eqn.effects)):
      return [0] * len(eqn.outvars)
    if visit and any(masks):
      visit(eqn, axes)
    shape = structure.of(eqn.primitive, eqn.params)
    if shape and not isinstance(shape, structure.Opaque):
      return _passed_on(shape, masks, through, settle)
    return [int(any(masks) or sums.holds_cotangent_sum(eqn))] * len(eqn.outvars)

  return jaxprs.evaluate(jaxpr, inputs or [0] * len(jaxpr.invars), step, lift=lambda _: 0)


def _is_derivative(eqn: core.JaxprEqn, kinds: Sequence[str] = ("jvp", "transpose")) -> bool:
  return any(type(scope) is source_info_util.Transform and scope.name in kinds
             for scope in eqn.source_info.name_stack.stack)


def is_transposed(eqn: core.JaxprEqn) -> bool:
  return _is_derivative(eqn, ["transpose"])


@weakref_lru_cache
def takes_gradient(jaxpr: core.Jaxpr) -> bool:
  return any(is_transposed(eqn) or any(map(takes_gradient, structure.jaxprs_in(eqn.params)))
             for eqn in jaxpr.eqns)


def _holds_derivative(eqn: core.JaxprEqn) -> bool:
  return _is_derivative(eqn) or any(
      _is_derivative(inner) for jaxpr in structure.jaxprs_in(eqn.params)
      for inner in jaxprs.equations(jaxpr))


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
  if _is_derivative(eqn):
    return True
  if name.startswith("random_"):  # Samplers refuse parameters that vary more than their key.
    return any(_is_key(var.aval) and axes - vma.of_type(var.aval) for var in eqn.invars)
  # Retyping a custom_jvp promotes all of its outputs alike, which is right for one.
  if has_fixed_types(eqn, shape) and (name != "custom_jvp_call" or len(eqn.outvars) > 1):
    return True
  return bool(shape and not isinstance(shape, structure.Opaque)
              and must_retrace(axes, *shape.jaxprs))


def can_replay(axes: Axes, *bodies: core.Jaxpr) -> bool:
  """Whether each device can run `bodies` on inputs that gain `axes`, with no new trace."""
  return all(_can_replay(body, axes) for body in bodies)


@weakref_lru_cache
def _can_replay(jaxpr: core.Jaxpr, axes: Axes) -> bool:
  def can(eqn: core.JaxprEqn) -> bool:
    shape = structure.of(eqn.primitive, eqn.params)
    if (not has_fixed_types(eqn, shape) or eqn.primitive.name in _CUSTOM_DERIVATIVES
        or classic_calls.has_one(eqn)):
      return not shape or isinstance(shape, structure.Opaque) or can_replay(axes, *shape.jaxprs)
    # Hiding an axis works only from an equation that never saw it.
    avals = [var.aval for var in (*eqn.invars, *eqn.outvars)]
    return (set(map(type, avals)) <= _PLAIN_TYPES
            and len({axes & vma.of_type(aval) for aval in avals}) == 1)

  return all(map(can, jaxpr.eqns))


def _is_key(aval: core.AbstractValue) -> bool:
  return isinstance(aval, core.ShapedArray) and dtypes.issubdtype(aval.dtype, dtypes.prng_key)
