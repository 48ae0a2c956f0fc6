"""How an infinity or a zero came about: by leaving the range of its dtype, or exactly."""

from __future__ import annotations

from typing import Literal

import numpy as np
from jax._src.fork.explain import dependence, graph, notes, walk
from jax._src.fork.explain.graph import Element, Kind
from jax._src.fork.explain.walk import Step, Trail, Walker

_MOST_RECIPROCALS = 4  # A loop may alternate between zero and infinity.

# These are never zero while their operands are finite and not zero.
_UNDERFLOWS = frozenset({
    "convert_element_type", "cumprod", "div", "erfc", "exp", "exp2", "igamma", "igamma_grad_a",
    "igammac", "integer_pow", "logistic", "mul", "pow", "reduce_prod", "square"})
# These are infinite only at a pole.
_POLES = frozenset({
    "atanh", "digamma", "erf_inv", "lgamma", "log", "log1p", "log2", "log2p1", "polygamma",
    "rsqrt", "zeta"})
# These are infinite for an empty selection, or where they are told to be.
_FILLS = frozenset({"gather", "reduce_max", "reduce_min", "reduce_window_max", "reduce_window_min"})


def of_infinity(trail: Trail) -> Literal["overflow", "pole", "given"]:
  if trail.leaf or (birth := trail.steps[-1]).name in _FILLS:
    return "given"
  return "pole" if birth.name in _POLES or zero_at_pole(birth) else "overflow"


def zero_at_pole(birth: Step) -> Element | None:
  """The zero that `birth` divides by, or takes the logarithm or a negative power of."""
  if birth.name == "triangular_solve":
    matrix = birth.node.inputs[0]
    batch = birth.result.at[:matrix.host.ndim - 2]
    zeros = np.flatnonzero(Kind.ZERO.holds(np.diagonal(matrix.host[batch])))
    singular = len(zeros) and not birth.node.params["unit_diagonal"]
    return Element(matrix, (*batch, int(zeros[0]), int(zeros[0]))) if singular else None
  if birth.name in _POLES or birth.name in ("div", "pow", "integer_pow"):
    operand = birth.operands[1 if birth.name == "div" else 0]
    return operand if operand.has(Kind.ZERO) else None
  return None


def infinite_operands(step: Step) -> list[Element]:
  if dependence.is_elementwise(step.node.primitive) or step.name in notes.CONTRACTIONS:
    return [x for x in step.operands if x.has(Kind.INFINITY)]
  return walk.feeding(step.result, [Kind.INFINITY.holds(v.host) for v in step.node.inputs])


def _is_underflow(zero: Trail) -> bool:
  if zero.leaf or (birth := zero.steps[-1]).name not in _UNDERFLOWS:
    return False
  return all(graph.is_inexact(x.value.host) and not x.has(Kind.INFINITY) for x in birth.operands)


def range_error(walker: Walker, zero: Trail) -> Step | None:
  """The underflow or overflow that a zero comes from, if only as in 1 / (1 / underflow)."""
  for _ in range(_MOST_RECIPROCALS):
    if _is_underflow(zero):
      return zero.steps[-1]
    infinite = [] if zero.leaf else [x for x in zero.steps[-1].operands if x.has(Kind.INFINITY)]
    if not infinite:
      return None
    infinity = walker.follow(infinite[0], Kind.INFINITY)
    if (kind := of_infinity(infinity)) == "overflow":
      return infinity.steps[-1]
    if kind == "given" or not (divisor := zero_at_pole(infinity.steps[-1])):
      return None
    zero = walker.follow(divisor, Kind.ZERO)
  return None
