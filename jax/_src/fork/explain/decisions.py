"""Finds the NaN or the infinity that decided a boolean, a status or a count.

  converged = residual < tolerance  # False, because the residual is NaN.

The search moves only to what gave an element its value: of `a & b` that is false, to the
false operand. A finite number ends it, unless that was selected rather than computed.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jax._src import dtypes, lax
from jax._src.fork.explain import constants, dependence, graph, loops, operations, walk
from jax._src.fork.explain.graph import Element, Kind, Node
from jax._src.fork.explain.walk import Step, Walker

_MOST_ELEMENTS = 3000
_MOST_OF_A_REDUCTION = 4
_MOST_STEPS_BACK = 2  # Each jumps to where a value last changed. A counter changes at every step.
_LIKE_OPERAND = frozenset({lax.and_p, lax.or_p, lax.max_p, lax.min_p, lax.clamp_p})


class Decider(NamedTuple):
  element: Element
  kind: Kind
  test: Step | None  # None if it is the very element that was asked about.


def is_searchable(x: graph.Value) -> bool:
  return isinstance(x.host, np.ndarray) and x.host.dtype != dtypes.float0 and x.host.size > 0


def find(walker: Walker, start: Element) -> Decider | None:
  if kind := _kind_at_fault(walker, start):
    return Decider(start, kind, None)
  # With each element, how many steps back it lies, and whether it is in the test of a loop.
  pending = collections.deque([(start, 0, False)])
  seen: set[Element] = set()
  while pending and len(seen) < _MOST_ELEMENTS:
    element, back, ends_loop = pending.popleft()
    branches: list[Element] = []
    if (element := walker.resolve(element, None, branches)) in seen:
      continue
    seen.add(element)
    value, at = element
    if isinstance(value, loops.Carry):
      # Last in the queue, because each of these runs the loop again.
      pending += [(x, back + 1, is_test) for x, is_test in _before_carry(value, at, back)]
      continue
    if not (node := value.node):
      sources = [Element(cond.inputs[0], ()) for x in branches[-1:] if (cond := x.value.node)]
    elif node.primitive in operations.COMPARISONS:
      test = Step(element, node, sources := walk.aligned(element, node), [])
      for operand in sources:
        if kind := _kind_at_fault(walker, operand, test):
          return Decider(operand, kind, test)
    elif nan := _nan_given_to_library(element, node):
      return Decider(nan, Kind.NAN, Step(element, node, [nan], []))
    else:
      sources = _sources(walker, element, node, ends_loop)
    pending.extendleft((x, back, ends_loop) for x in reversed(sources) if is_searchable(x.value))
  return None


def _kind_at_fault(walker: Walker, x: Element, test: Step | None = None) -> Kind | None:
  if x.has(Kind.NAN):
    return Kind.NAN
  if (test and walk.is_isnan(test)) or not x.has(Kind.INFINITY):
    return None
  trail = walker.follow(x, Kind.INFINITY)
  # A bound or a mask is meant to be infinite, unless it stands for something.
  if constants.is_constant(trail):
    choice = constants.choice_of(walker, trail)
    is_finiteness_test = not test or test.primitive is lax.is_finite_p or (
        test.primitive is lax.eq_p and bool(test.result.item))
    if not choice or not (is_finiteness_test or choice.by_library or choice.tested(Kind.NAN)):
      return None
  return Kind.INFINITY


def _nan_given_to_library(status: Element, node: Node) -> Element | None:
  """A library's own solver is opaque. Its status is put down to a NaN that it has handed on."""
  has_nan = lambda value: is_searchable(value) and Kind.NAN.holds(value.host).any()
  if (operations.is_of_jax(node.primitive) or graph.is_inexact(status.value.host)
      or not any(map(has_nan, node.outputs))):
    return None
  return next((graph.element_at(value, np.flatnonzero(Kind.NAN.holds(value.host))[0])
               for value in node.inputs if has_nan(value)), None)


def _before_carry(carry: loops.Carry, at: graph.Index, back: int) -> Iterator[tuple[Element, bool]]:
  if back > _MOST_STEPS_BACK:
    return
  yield carry.in_previous_step(at), False
  yield carry.as_last_changed(at), False
  if test := carry.ending_test(at):
    yield test, True


def _sources(walker: Walker, result: Element, node: Node, ends_loop: bool) -> list[Element]:
  primitive, is_number = node.primitive, graph.is_inexact(result.value.host)
  if not all(map(is_searchable, node.inputs)):
    return []
  if primitive in operations.MOVES:
    moved = walk.moved_from(result, node)
    is_lookup = primitive in (lax.dynamic_slice_p, lax.gather_p) and result.value.host.size == 1
    if moved and is_lookup and not is_number and _is_set_here(walker, moved):  # In a table.
      return [graph.element_at(index, 0) for index in node.inputs[1:]]
    return [moved] if moved else []
  if "axes" in node.params and len(node.inputs) == 1:
    found = walk.reduced_from(result, node, _MOST_OF_A_REDUCTION)
    return [x for x in found if not is_number or x.item == result.item]
  operands = walk.aligned(result, node)
  if primitive is lax.select_n_p:
    chosen = operands[1 + int(np.clip(int(operands[0].item), 0, len(operands) - 2))]
    # A status that is only handed on owes nothing to the checks that it has passed.
    return [operands[0], chosen] if is_number or _is_set_here(walker, chosen) else [chosen]
  if primitive in (lax.and_p, lax.or_p) and ends_loop:  # Also why it did not end sooner.
    return operands
  if not dependence.is_elementwise(primitive):  # Such as a library's identity, or its `any`.
    return [x for value in node.inputs for x in _equal_in(value, result)]
  if is_number or primitive in _LIKE_OPERAND:
    return [x for x in operands if x.item == result.item]
  return operands


def _is_set_here(walker: Walker, x: Element) -> bool:
  source = walker.before_plumbing(x).value
  return not source.node and not isinstance(source, loops.Carry)


def _equal_in(operand: graph.Value, result: Element) -> list[Element]:
  if operand.host.dtype != result.value.host.dtype:
    return []
  if operand.host.shape == result.value.host.shape:
    return [x] if (x := Element(operand, result.at)).item == result.item else []
  equal = np.flatnonzero(operand.host == result.item)[:0 if result.at else _MOST_OF_A_REDUCTION]
  return [graph.element_at(operand, i) for i in equal]
