"""How an infinity or a zero came about: by leaving the range of its dtype, or exactly."""

from __future__ import annotations

from typing import Literal

import numpy as np
from jax._src import core, lax
from jax._src.fork.explain import dependence, graph, notes, operations, sources, walk
from jax._src.fork.explain.graph import Element, Kind
from jax._src.fork.explain.walk import Step, Trail, Walker
from jax._src.lax import linalg

_MOST_RECIPROCALS = 4  # A loop may alternate between zero and infinity.

# These are never zero while their operands are finite and not zero.
_UNDERFLOWS = frozenset({
    lax.convert_element_type_p, lax.cumprod_p, lax.div_p, lax.erfc_p, lax.exp_p, lax.exp2_p,
    lax.igamma_p, lax.igamma_grad_a_p, lax.igammac_p, lax.integer_pow_p, lax.logistic_p,
    lax.mul_p, lax.pow_p, lax.reduce_prod_p, lax.square_p})
# These are infinite only at a pole.
_POLES = frozenset({
    lax.atanh_p, lax.digamma_p, lax.erf_inv_p, lax.lgamma_p, lax.log_p, lax.log1p_p, lax.log2_p,
    lax.log2p1_p, lax.polygamma_p, lax.rsqrt_p, lax.zeta_p})
# These are infinite for an empty selection, or where they are told to be.
_FILLS = frozenset({
    lax.gather_p, lax.reduce_max_p, lax.reduce_min_p, lax.reduce_window_max_p,
    lax.reduce_window_min_p})
_SPECTRAL = linalg.eig_p, linalg.eigh_p, linalg.schur_p, linalg.svd_p


def of_infinity(trail: Trail) -> Literal["overflow", "pole", "given"]:
  if trail.leaf or (birth := trail.steps[-1]).primitive in _FILLS:
    return "given"
  if birth.primitive is lax.lgamma_p and birth.operands[0].item > 1:
    return "overflow"
  return "pole" if birth.primitive in _POLES or zero_at_pole(birth) else "overflow"


def zero_at_pole(birth: Step) -> Element | None:
  """The zero that `birth` divides by, or takes the logarithm or a negative power of."""
  if birth.primitive is linalg.triangular_solve_p:
    matrix = birth.node.inputs[0]
    batch = birth.result.at[:matrix.host.ndim - 2]
    zeros = np.flatnonzero(Kind.ZERO.holds(np.diagonal(matrix.host[batch])))
    singular = len(zeros) and not birth.node.params["unit_diagonal"]
    return Element(matrix, (*batch, int(zeros[0]), int(zeros[0]))) if singular else None
  if birth.primitive in _POLES or birth.primitive in (lax.div_p, lax.pow_p, lax.integer_pow_p):
    operand = birth.operands[1 if birth.primitive is lax.div_p else 0]
    return operand if operand.has(Kind.ZERO) else None
  return None


def decomposition_behind(birth: Step) -> core.Primitive | None:
  """The decomposition whose derivative `birth` belongs to, if that divides by a spectral gap."""
  rules = [note.of for note in sources.notes_of(birth.node.source, notes.Derivative)]
  return next((rule for rule in rules if rule in _SPECTRAL), None)


def infinite_operands(step: Step) -> list[Element]:
  if dependence.is_elementwise(step.node.primitive) or step.primitive in operations.CONTRACTIONS:
    return [x for x in step.operands if x.has(Kind.INFINITY)]
  return walk.feeding(step.result, [Kind.INFINITY.holds(v.host) for v in step.node.inputs])


def _is_underflow(zero: Trail) -> bool:
  if zero.leaf or (birth := zero.steps[-1]).primitive not in _UNDERFLOWS:
    return False
  return all(graph.is_inexact(x.value.host) and not x.has(Kind.INFINITY) for x in birth.operands)


def infinity_behind(zero: Trail) -> Element | None:
  """The infinity that a zero was made from, as by exp(-inf) or 1 / inf."""
  operands = [] if zero.leaf else zero.steps[-1].operands
  return next((x for x in operands if x.has(Kind.INFINITY)), None)


def range_error(walker: Walker, zero: Trail) -> Step | None:
  """The underflow or overflow that a zero comes from, if only as in 1 / (1 / underflow)."""
  for _ in range(_MOST_RECIPROCALS):
    if _is_underflow(zero):
      return zero.steps[-1]
    if not (infinite := infinity_behind(zero)):
      return None
    infinity = walker.follow(infinite, Kind.INFINITY)
    if (kind := of_infinity(infinity)) == "overflow":
      return infinity.steps[-1]
    if kind == "given" or not (divisor := zero_at_pole(infinity.steps[-1])):
      return None
    zero = walker.follow(divisor, Kind.ZERO)
  return None
