"""Decides whether a NaN was made by a zero that was meant to stop it.

That takes a product in a derivative, one of whose factors is a mask's zero. A zero
that underflowed is no mask: the true product may be anything.
"""

from __future__ import annotations

from typing import NamedTuple

from jax._src.explain_nan import graph, notes, origins, sources
from jax._src.explain_nan.graph import Element, Kind
from jax._src.explain_nan.walk import Step, Trail, Walker

_MOST_ATTEMPTS = 8
_MOVES_ZEROS = notes.CHOOSERS | notes.PRODUCTS


class Masking(NamedTuple):
  product: Step  # Where the zero met the NaN or the infinity.
  mask: Step  # Where the zero entered the derivative.
  is_selection: bool  # Otherwise the zero was computed, as 2 * x is at zero.
  is_basis: bool  # The zero is one of the identity matrix that a Jacobian starts from.


def find(walker: Walker, nan: Trail) -> Masking | None:
  """The masking that is closest to the NaN's birth."""
  for step in reversed(nan.steps):
    if step.name in notes.PRODUCTS and step.is_derivative and len(step.operands) == 2:
      for zero, other in [step.operands, step.operands[::-1]][:1 if step.name == "div" else 2]:
        if zero.has(Kind.ZERO) and (masking := _masking(walker, step, zero, other)):
          # A Jacobian has some entry in which a NaN slope is live.
          if not (masking.is_basis and other.has(Kind.NAN)):
            return masking
  return None


def _masking(walker: Walker, product: Step, zero: Element, other: Element) -> Masking | None:
  is_cotangent = product.node.backward and zero.value.depth >= other.value.depth
  # Each term of a sum that is zero is zero for a reason of its own.
  pending: list[tuple[list[Step], Element]] = [([], zero)]
  computed = None
  for _ in range(_MOST_ATTEMPTS):
    if not pending:
      break
    before, start = pending.pop()
    trail = walker.follow(start, Kind.ZERO)
    if origins.is_out_of_range(walker, trail):
      return None
    steps = before + trail.steps
    entries = [step for step in steps if step.name in _MOVES_ZEROS and step.is_derivative]
    if basis := next((step for step in steps if _is_basis(step)), None):
      return Masking(product, basis, is_selection=False, is_basis=True)
    mask = entries[-1] if entries else product
    if predicate := _indicator(trail):
      return None if _lets_nan_pass(walker, mask, predicate) else Masking(product, mask, True, False)
    if mask.name in notes.CHOOSERS and _is_constant(trail):
      if mask.name == "select_n" and _lets_nan_pass(walker, mask, mask.operands[0]):
        return None
      return Masking(product, mask, True, False)
    computed = computed or Masking(product, mask, False, False)
    pending += [(steps[:len(before) + i + 1], source) for i, step in enumerate(trail.steps)
                if step.name in ("add", "add_any", "sub") for source in step.sources[1:]][::-1]
  return computed if is_cotangent else None


def _is_basis(step: Step) -> bool:
  return any(code.co_name == "_std_basis" for code, _ in sources.frames(step.node.source))


def _is_constant(trail: Trail) -> bool:
  """Whether the zero is a literal, or the filling of a selection."""
  return not trail.leaf.value.host.shape if trail.leaf else trail.steps[-1].name in notes.CHOOSERS


def _indicator(trail: Trail) -> Element | None:
  """The boolean or the integer that the zero was converted from."""
  if trail.leaf is None and (last := trail.steps[-1]).name == "convert_element_type":
    if not graph.is_inexact(last.operands[0].value.host):
      return last.operands[0]
  return None


def _lets_nan_pass(walker: Walker, mask: Step, predicate: Element) -> bool:
  """relu, max and clip have a zero slope at NaN, but they return it. So it is live."""
  test = walker.comparison(predicate)
  return bool(test and test.name not in ("ne", "is_finite")
              and any(x.has(Kind.NAN) for x in test.operands)
              and sources.same_call(test.node.source, mask.node.source))
