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

_MOST_ELEMENTS = 100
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
  branch: Element | None = None  # The result of the innermost cond that holds the beginning.


class Walker:

  def __init__(self) -> None:
    self._insides: dict[Node, Any] = {}

  def follow(self, element: Element, kind: Kind) -> Trail:
    steps = []
    branches: list[Element] = []
    while (element := self.resolve(element, kind, branches)).value.node:
      steps.append(step(element, kind))
      if not steps[-1].sources:
        return Trail(steps, None)
      element = steps[-1].sources[0]
    return Trail(steps, element, branches[-1] if branches else None)

  def resolve(self, element: Element, kind: Kind | None = None,
              branches: list[Element] | None = None) -> Element:
    """The same number, as the result of a first-order operation or as a leaf.

    `branches` is kept up to date with the results of the conds that the walk is inside.
    """
    entered, branches = None, [] if branches is None else branches
    while True:
      value, at = element
      node = value.node
      while branches and (cond := branches[-1].value.node) and value in cond.inputs:
        branches.pop()
      if value.link:
        inner = value.link(at, kind)
      elif node and node.open:
        inner = Element(node.open()[value.position], at)
      elif node and isinstance(node.shape, structure.Branches):
        inner = Element(self.inside(node)[value.position], at)
        branches.append(element)
        if kind is Kind.ZERO and not inner.value.node and inner.value not in node.inputs:
          return element  # The branch returns a constant, so the cond itself is the mask.
      elif node and isinstance(node.shape, structure.Loop):
        inner = self.inside(node).enter(value.position, at, kind)
      else:
        return element
      entered = node or entered
      if kind and not inner.has(kind):
        raise OnlyWhenCompiled(entered)
      element = inner

  def inside(self, node: Node) -> Any:
    """The outputs of the branch that was taken, or the steps of a loop."""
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
      for operand in aligned(result, node):
        if graph.is_inexact(operand.value.host) and operand.value.host.size:
          operand = self.resolve(operand)
          if operand.value not in seen:
            seen.add(operand.value)
            yield operand.value
            if operand.value.node:
              pending.append((operand, operand.value.node))

  def data(self, operands: Sequence[Element]) -> list[Element]:
    """The elements from outside that these were computed from, element by element.

    Only those of the largest arrays are given: observations, rather than parameters.
    """
    pending, leaves = collections.deque(operands), {}
    for _ in range(_MOST_ELEMENTS):
      if not pending:
        break
      element = self.resolve(pending.popleft())
      if not (node := element.value.node):
        if not element.value.is_unrecorded and (element.value.argument or element.at):
          leaves[element] = element.value.host.size
      elif dependence.is_elementwise(node.primitive) or node.primitive is core.stage_p:
        inputs = aligned(element, node)
        pending += dict.fromkeys([*_able_to_pass_on(node.primitive, inputs, Kind.NAN), inputs[0]])
      elif moved := moved_from(element, node):
        pending.append(moved)
    found = [x for x, size in leaves.items() if size == max(leaves.values())]
    return [x for x in found if x.value.argument] or found

  def before_plumbing(self, element: Element) -> Element:
    """The same number, before it was cast or moved."""
    while node := (element := self.resolve(element)).value.node:
      if moved := moved_from(element, node):
        element = moved
      elif node.primitive in operations.PLUMBING:
        element = aligned(element, node)[0]
      else:
        break
    return element

  def producer(self, element: Element) -> Step | None:
    """The elementwise operation that made an element, before it was cast or moved."""
    node = (element := self.before_plumbing(element)).value.node
    if node and dependence.is_elementwise(node.primitive):
      return Step(element, node, aligned(element, node), [])
    return None

  def comparison(self, predicate: Element) -> Step | None:
    """The comparison that decided a boolean element, if one can be found."""
    pending, passed = [predicate], None
    for _ in range(_MOST_ELEMENTS):
      if not pending:
        break
      if not (node := (predicate := self.resolve(pending.pop())).value.node):
        continue
      if (primitive := node.primitive) in operations.COMPARISONS:
        test = Step(predicate, node, operands := aligned(predicate, node), [])
        if not is_isnan(test) or operands[0].has(Kind.NAN):
          return test
        passed = passed or test  # That a number is no NaN says the least about it.
      elif primitive in operations.LOGIC:
        operands = aligned(predicate, node)
        pending += [x for x in operands[::-1] if x.item == predicate.item] or operands[:1]
      elif primitive in operations.RESHAPES | operations.REDUCTIONS and node.inputs[0].host.size:
        pending.append(moved_from(predicate, node) or reduced_from(predicate, node)[0])
    return passed


def moved_from(result: Element, node: Node) -> Element | None:
  """The element that was moved here. None for a filling, or if the operation does more."""
  if node.primitive not in operations.MOVES:
    return None
  data = node.inputs[:operations.MOVES[node.primitive]]
  starts = np.cumsum([0, *(v.host.size for v in data)])
  labels = [np.arange(start, start + v.host.size, dtype=np.int32).reshape(v.host.shape)
            for start, v in zip(starts, data)]
  changes = dict(fill_value=-1) if node.primitive is lax.gather_p else {}
  moved = node.bind(*labels, *(v.array for v in node.inputs[len(data):]), **changes)
  if (label := np.asarray(moved[result.value.position])[result.at]) < 0:
    return None
  which = int(np.searchsorted(starts, label, side="right")) - 1
  return graph.element_at(data[which], label - starts[which])


def reduced_from(result: Element, node: Node, most: int = 1) -> list[Element]:
  """The first elements that a reduction took in and that equal its result, or else are not 0."""
  operand, axes = node.inputs[0], node.params["axes"]
  kept = iter(result.at)
  line = tuple(slice(None) if axis in axes else next(kept) for axis in range(operand.host.ndim))
  labels = np.arange(operand.host.size).reshape(operand.host.shape)[line].ravel()
  items = np.ravel(operand.host[line])
  chosen = items == result.item if (items == result.item).any() else items != 0
  return [graph.element_at(operand, label) for label in labels[chosen][:most]]


def aligned(result: Element, node: Node) -> list[Element]:
  """The operands of one element of an elementwise operation. For others, some element of each."""
  def nearest(shape: Index) -> Index:
    return tuple(min(i, n - 1) for n, i in zip(shape, result.at + (0,) * len(shape)))
  return [Element(v, nearest(np.shape(v.host))) for v in node.inputs]


def step(result: Element, kind: Kind) -> Step:
  node = result.value.node
  assert node is not None
  primitive = ordinary(node.primitive)
  if dependence.is_elementwise(node.primitive):
    operands = aligned(result, node)
    candidates = _able_to_pass_on(primitive, operands, kind)
    if kind is Kind.INFINITY and primitive in operations.EXTREMES:
      candidates = [x for x in candidates if x.item == result.item]
  elif primitive in operations.CONTRACTIONS:
    candidates = operands = _factors(result, node, kind)
  elif (isinstance(node.shape, (structure.Foreign, structure.Branches))
        or _is_cancellation(primitive, result, node, kind)):
    candidates = operands = []
  else:
    candidates = operands = feeding(result, _suspects(primitive, result, node, kind))
  sources = [x for x in candidates if x.has(kind)]
  # A cotangent comes first. It may have met a mask, which its slope would not show.
  # An infinite bound comes last.
  return Step(result, node, operands, sorted(sources, key=lambda x: (
      kind is Kind.INFINITY and is_literal(x.value), -x.value.depth)))


def is_isnan(test: Step) -> bool:
  return len(test.operands) == 2 and test.operands[0] == test.operands[1]


def is_literal(value: Value) -> bool:
  """Whether it is plainly a number written in the code."""
  while value.node and value.node.primitive in operations.PLUMBING:
    value = value.node.inputs[0]
  return not (value.node or value.link or value.argument or np.shape(value.host))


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


def _suspects(primitive: core.Primitive, result: Element, node: Node,
              kind: Kind) -> dependence.Masks:
  masks = [kind.holds(v.host) for v in node.inputs]
  if kind is Kind.INFINITY and primitive in operations.EXTREMES:
    masks = [mask & (v.host == result.item) for mask, v in zip(masks, node.inputs)]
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
