"""Follows one element back, for as long as an operand had the same NaN, infinity or zero."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import core, lax
from jax._src.fork.base import structure
from jax._src.fork.explain import dependence, graph, loops, notes, operations
from jax._src.fork.explain.graph import Element, Index, Kind, Node, Value
from jax._src.fork.explain.with_strong_zeros import ordinary
from jax._src.lax import linalg

_SUMS = frozenset({lax.reduce_sum_p, lax.cumsum_p, lax.reduce_window_sum_p})
# A zero in the second operand of these is no reason for a zero result.
_ZERO_FROM_FIRST = frozenset({lax.div_p, lax.pow_p, lax.rem_p, lax.atan2_p})


class OnlyWhenCompiled(Exception):
  """The operations of a call, run one by one, do not give what the whole gave."""

  def __init__(self, node: Node | None):
    self.node = node


class Step(NamedTuple):
  """How one element was computed."""
  result: Element
  node: Node
  operands: Sequence[Element]  # Of a sum of products, two factors. Else the ones that are known.
  sources: Sequence[Element]  # Those that had the kind already. The best to follow is first.

  @property
  def primitive(self) -> core.Primitive:
    return ordinary(self.node.primitive)

  @property
  def is_derivative(self) -> bool:
    """For a product or a selection, whether it acts on a tangent, a cotangent or a slope."""
    return self.node.backward or any(
        isinstance(note, notes.Derivative) or getattr(note, "rule", None) == notes.JVP_RULE
        for note in self.node.source.name_stack.stack)


class Trail(NamedTuple):
  """From an element back to where its kind began: in the last step, or else in `leaf`."""
  steps: list[Step]
  leaf: Element | None


class Walker:

  def __init__(self) -> None:
    self._insides: dict[Node, Any] = {}

  def follow(self, element: Element, kind: Kind) -> Trail:
    steps = []
    while (element := self._resolve(element, kind)).value.node:
      steps.append(step(element, kind))
      if not steps[-1].sources:
        return Trail(steps, None)
      element = steps[-1].sources[0]
    return Trail(steps, element)

  def _resolve(self, element: Element, kind: Kind | None) -> Element:
    """The same number, as the result of a first-order operation or as a leaf."""
    entered = None
    while True:
      value, at = element
      node = value.node
      if value.link:
        inner = value.link(at, kind)
      elif node and node.open:
        inner = Element(node.open()[value.position], at)
      elif node and isinstance(node.shape, structure.Branches):
        inner = Element(self._inside(node)[value.position], at)
        if kind is Kind.ZERO and not inner.value.node and inner.value not in node.inputs:
          return element  # The branch returns a constant, so the cond itself is the mask.
      elif node and isinstance(node.shape, structure.Loop):
        inner = self._inside(node).enter(value.position, at, kind)
      else:
        return element
      if inner is None:
        return Element(Value(value.array), at)
      entered = node or entered
      if kind and not inner.has(kind):
        raise OnlyWhenCompiled(entered)
      element = inner

  def _inside(self, node: Node) -> Any:
    if node not in self._insides:
      match node.shape:
        case structure.Branches(branches):
          taken = branches[int(np.clip(node.inputs[0].host, 0, len(branches) - 1))]
          self._insides[node] = graph.build(taken, node.inputs[1:], node.inside(), node.constant)
        case structure.Loop() as loop:
          self._insides[node] = loops.Steps(node, loop)
    return self._insides[node]

  def ancestors(self, step: Step) -> Iterator[Value]:
    """The inexact values that an operation's operands were computed from, nearest first."""
    pending, seen = collections.deque([(step.result, step.node)]), set()
    while pending:
      result, node = pending.popleft()
      for operand in _aligned(result, node):
        if graph.is_inexact(operand.value.host) and operand.value.host.size:
          operand = self._resolve(operand, None)
          if operand.value not in seen:
            seen.add(operand.value)
            yield operand.value
            if operand.value.node:
              pending.append((operand, operand.value.node))

  def producer(self, element: Element, through: frozenset[core.Primitive]) -> Step | None:
    """The elementwise operation that made an element, looking `through` casts and reshapes."""
    while node := (element := self._resolve(element, None)).value.node:
      if node.primitive in through & operations.RESHAPES:
        element = _moved_from(element, node)
      elif not dependence.is_elementwise(node.primitive):
        break
      elif node.primitive in through:
        element = _aligned(element, node)[0]
      else:
        return Step(element, node, _aligned(element, node), [])
    return None

  def comparison(self, predicate: Element) -> Step | None:
    """The comparison that decided a boolean element, if one can be found."""
    while node := (predicate := self._resolve(predicate, None)).value.node:
      primitive = node.primitive
      if primitive in operations.COMPARISONS:
        return Step(predicate, node, _aligned(predicate, node), [])
      if primitive in operations.LOGIC:
        operands = _aligned(predicate, node)
        predicate = next((x for x in operands if x.item == predicate.item), operands[0])
      elif primitive in operations.RESHAPES | operations.REDUCTIONS and node.inputs[0].host.size:
        predicate = _moved_from(predicate, node)
      else:
        break
    return None


def _moved_from(result: Element, node: Node) -> Element:
  operand = node.inputs[0]
  labels = np.arange(operand.host.size, dtype=np.int32).reshape(operand.host.shape)
  if node.primitive in operations.REDUCTIONS:
    moved = np.where(operand.host == result.item, labels, 0).max(tuple(node.params["axes"]))
  else:
    moved = np.asarray(node.bind(labels)[0])
  return Element(operand, tuple(map(int, np.unravel_index(moved[result.at], labels.shape))))


def _aligned(result: Element, node: Node) -> list[Element]:
  """The operands of one element of an elementwise operation. For others, some element of each."""
  def nearest(shape: Index) -> Index:
    return tuple(min(i, n - 1) for n, i in zip(shape, result.at + (0,) * len(shape)))
  return [Element(v, nearest(np.shape(v.host))) for v in node.inputs]


def step(result: Element, kind: Kind) -> Step:
  node = result.value.node
  assert node is not None
  primitive = ordinary(node.primitive)
  if dependence.is_elementwise(node.primitive):
    operands = _aligned(result, node)
    candidates = _able_to_pass_on(primitive, operands, kind)
  elif primitive in operations.CONTRACTIONS:
    candidates = operands = _factors(result, node, kind)
  elif (isinstance(node.shape, (structure.Foreign, structure.Branches))
        or _is_cancellation(primitive, result, node, kind)):
    candidates = operands = []
  else:
    candidates = operands = feeding(result, _suspects(primitive, node, kind))
  sources = [x for x in candidates if x.has(kind)]
  # A cotangent comes first. It may have met a mask, which its slope would not show.
  return Step(result, node, operands, sorted(sources, key=lambda x: -x.value.depth))


def _is_cancellation(primitive: core.Primitive, result: Element, node: Node, kind: Kind) -> bool:
  return (kind is Kind.ZERO and primitive in _SUMS
          and bool(feeding(result, [~kind.holds(v.host) for v in node.inputs])))


def _able_to_pass_on(primitive: core.Primitive, operands: list[Element],
                     kind: Kind) -> list[Element]:
  if primitive is lax.select_n_p:
    return [operands[1 + int(np.clip(int(operands[0].item), 0, len(operands) - 2))]]
  if kind is Kind.ZERO and primitive in _ZERO_FROM_FIRST:
    return operands[:1]
  if kind is Kind.INFINITY and primitive is lax.div_p:
    return operands[:1]
  return operands


def _suspects(primitive: core.Primitive, node: Node, kind: Kind) -> dependence.Masks:
  masks = [kind.holds(v.host) for v in node.inputs]
  if kind is Kind.ZERO and primitive is linalg.triangular_solve_p:
    masks[0] = None
  return masks


def feeding(result: Element, candidates: dependence.Masks) -> list[Element]:
  """For each operand, the first of its candidate elements that `result` depends on."""
  node, found = result.value.node, []
  assert node is not None
  operands, results = [v.host for v in node.inputs], [v.array for v in node.outputs]

  def matters(dyed: dependence.Masks) -> Any:
    reached = dependence.reach(node.primitive, node.params, node.bind, operands, dyed, results, np)
    return reached[result.value.position][result.at]

  # Updates come last among the operands, and say more than the zeros that they go into.
  for position in reversed(range(len(operands))):
    if graph.is_inexact(operands[position]) and (source := dependence.search(
        [mask if i == position else None for i, mask in enumerate(candidates)], matters)):
      found.append(Element(node.inputs[position], source[1]))
  return found


def _factors(result: Element, node: Node, kind: Kind) -> list[Element]:
  """The two factors of the term that best explains an element of a sum of products."""
  arrays = [v.host for v in node.inputs[:2]]
  nan, infinite, zero = ([k.holds(x) for x in arrays] for k in Kind)
  nonzero, anything = [~mask for mask in zero], [np.ones(x.shape, bool) for x in arrays]
  if kind is Kind.ZERO and _term(result, node, nonzero):
    return []  # Terms cancelled or underflowed.
  # A live NaN comes before a masked one. Infinities of both signs come last.
  searches = {
      Kind.NAN: [(nan, nonzero), (nan, zero), (infinite, zero), (infinite, nonzero)],
      Kind.INFINITY: [(infinite, nonzero)],
      Kind.ZERO: [(zero, anything)]}[kind]
  for culprit, partner in searches:
    for side in sorted((0, 1), key=lambda i: -node.inputs[i].depth):
      masks = [(culprit if i == side else partner)[i] for i in (0, 1)]
      if factors := _term(result, node, masks):
        return factors
  return []


def _term(result: Element, node: Node, masks: list[np.ndarray]) -> list[Element]:
  """Two factors, one from each mask, whose product is a term of `result`."""
  def meet(side: int, only: dependence.Masks) -> Any:
    factors = [(only[0] if i == side else masks[i]).astype(node.inputs[i].host.dtype)
               for i in (0, 1)]
    count = np.asarray(node.bind(*factors, *(v.array for v in node.inputs[2:]))[0])[result.at]
    return not abs(count.item()) < 0.5  # A convolution by FFT gives no exact zero.

  masks, factors = list(masks), []
  if not all(mask.any() for mask in masks):
    return []
  for side in (0, 1):
    if not (found := dependence.search([masks[side]], functools.partial(meet, side))):
      return []
    factors.append(Element(node.inputs[side], found[1]))
    masks[side] = np.zeros_like(masks[side])
    masks[side][found[1]] = True
  return factors
