"""Decides whether a NaN was made by a zero that was meant to stop it.

That takes a product in a derivative, one of whose factors is a mask's zero. A zero
that underflowed is no mask: the true product may be anything. Nor is one that vanishes
just where the slope is infinite, as the cotangent 2 * sqrt(x) of sqrt(x) ** 2 does.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from jax._src import ad_util, api, lax
from jax._src.fork.explain import graph, notes, operations, origins, sources, with_numerics
from jax._src.fork.explain.graph import Element, Kind, Value
from jax._src.fork.explain.walk import Step, Trail, Walker
from jax._src.lax import linalg

_MOST_ATTEMPTS = 8
_SELECTIONS = operations.CHOOSERS | {lax.cond_p}
_ENTRIES = _SELECTIONS | operations.PRODUCTS  # By which a zero can enter a derivative.
_SUMS = lax.add_p, ad_util.add_any_p, lax.sub_p
_MOST_ANCESTORS = 50
# These can have a finite value and an infinite slope.
_STEEP = frozenset({lax.acos_p, lax.acosh_p, lax.acospi_p, lax.asin_p, lax.asinpi_p, lax.cbrt_p,
                    lax.pow_p, lax.sqrt_p})


class Masking(NamedTuple):
  product: Step  # Where the zero met the NaN or the infinity.
  mask: Step | None  # Where the zero entered the derivative, unless it was passed in.
  is_selection: bool = False  # Otherwise the zero was computed, as 2 * x is at zero.
  is_basis: bool = False  # The zero is one of the identity matrix that a Jacobian starts from.
  is_exact: bool = True  # Whether the true product is zero. If not, it is a limit.
  is_at_a_point: bool = False  # The selection may replace a limit: see `_is_at_a_point`.

  @property
  def hides_whole_matrix(self) -> bool:
    """Zeros within a matrix's cotangent say nothing of how its vectors turn into each other."""
    if not self.is_selection or not self.mask:
      return False
    (product, at), masked = self.product.result, self.mask.result.value.host
    batch = at[:-2]
    return (masked.shape[:len(batch)] == product.host.shape[:len(batch)]
            and bool(Kind.ZERO.holds(masked[batch]).all()))

  @property
  def excuses_overflow(self) -> bool:
    """Only a selection does, and not one by which a special function chooses its formula."""
    frames = sources.frames(self.mask.node.source) if self.mask else ()
    own = itertools.takewhile(sources.is_jax, frames)
    return self.is_selection and not any(with_numerics.is_in_scipy(code) for code, _ in own)


def find(walker: Walker, nan: Trail) -> Masking | None:
  """The masking that is closest to the NaN's birth."""
  limit = None
  for step in reversed(nan.steps):
    for zero, other in _zero_factors(step):
      masking = _masking(walker, step, zero, other)
      # A Jacobian has some entry in which a NaN slope is live.
      if masking and not (masking.is_basis and other.has(Kind.NAN)):
        if masking.is_exact:
          return masking
        limit = limit or masking
  return limit


def _zero_factors(step: Step) -> list[tuple[Element, Element]]:
  """If `step` is a product in a derivative, each zero factor with its partner."""
  if not step.is_derivative:
    return []
  if step.primitive is linalg.triangular_solve_p:
    (matrix, vectors), at = step.node.inputs, step.result.at
    own = (slice(None), at[-1]) if step.node.params["left_side"] else (at[-2], slice(None))
    if not Kind.ZERO.holds(vectors.host[(*at[:-2], *own)]).all():
      return []
    return [(Element(vectors, at), Element(matrix, (*at[:-2], 0, 0)))]
  if step.primitive not in operations.PRODUCTS or not step.operands:
    return []
  x, y = step.operands
  return [pair for pair in [(x, y), (y, x)][:1 if step.primitive is lax.div_p else 2]
          if pair[0].has(Kind.ZERO)]


def _masking(walker: Walker, product: Step, zero: Element, other: Element) -> Masking | None:
  # Each term of a sum that is zero is zero for a reason of its own.
  pending: list[tuple[list[Step], Element]] = [([], zero)]
  terms: list[Masking] = []
  while pending and len(terms) < _MOST_ATTEMPTS:
    before, start = pending.pop()
    trail = walker.follow(start, Kind.ZERO)
    steps = before + trail.steps
    if not (term := _of_term(walker, product, trail, steps)):
      if not any(each.is_selection or each.is_basis for each in terms):
        return None
      break
    terms.append(term)
    pending += [(steps[:len(before) + i + 1], source) for i, step in enumerate(trail.steps)
                if step.primitive in _SUMS for source in step.sources[1:]][::-1]

  best = next((each for each in terms if each.is_selection or each.is_basis), terms[0])
  best = best._replace(is_exact=all(each.is_exact for each in terms))
  if best.is_selection or best.is_basis:
    return best
  # A zero slope that is no mask's is just a slope.
  if product.node.backward:
    return best if zero.value.depth >= other.value.depth else None
  is_seed = not best.mask and product.operands[:1] == [zero]
  return best if is_seed and not _is_rule_of_a_product(product) else None


def _of_term(walker: Walker, product: Step, trail: Trail, steps: list[Step]) -> Masking | None:
  """`steps` lead from the product's zero to the end of `trail`."""
  if origins.range_error(walker, trail):
    return None
  if basis := next(filter(_is_basis, steps), None):
    return Masking(product, basis, is_basis=True)
  in_derivative = [step for step in steps if step.is_derivative]
  entries = [step for step in in_derivative if step.primitive in _ENTRIES]
  mask = next(reversed(entries or in_derivative), None)
  if mask and product.node.backward and _is_slope_of_a_library_rule(mask):
    return None
  if predicate := _indicator(trail):
    mask = mask or product
    return None if _lets_nan_pass(walker, mask, predicate) else Masking(product, mask, True)
  if (mask and mask.primitive not in operations.PRODUCTS and _is_constant(trail)
      and not _is_steep(trail)):
    is_live = mask.primitive is lax.select_n_p and _lets_nan_pass(walker, mask, mask.operands[0])
    return None if is_live else Masking(product, mask, True,
                                        is_at_a_point=_is_at_a_point(walker, mask))
  return Masking(product, mask, is_exact=_is_smooth(walker, trail))


def _is_smooth(walker: Walker, zero: Trail) -> bool:
  """Whether a zero is a constant, or has a finite slope itself, as a weight or `1 - padding` has.

  Such a zero beats the infinite slope of a finite value.
  """
  if infinity := origins.infinity_behind(zero):  # exp(-inf) is a mask, unless it is exp(log(0)).
    return walker.follow(infinity, Kind.INFINITY).leaf is not None
  if _is_steep(zero):
    return False
  if zero.leaf or _is_constant(zero):
    return True
  behind = list(itertools.islice(walker.ancestors(zero.steps[-1]), _MOST_ANCESTORS))
  return len(behind) < _MOST_ANCESTORS and not any(map(_may_be_steep, behind))


def _is_steep(zero: Trail) -> bool:
  return any(step.primitive in _STEEP for step in zero.steps)


def _may_be_steep(value: Value) -> bool:
  """So is a pole, even if it has become finite again, as in tanh(log(0))."""
  if not value.node:
    return value.is_unrecorded
  is_infinite = lambda x: Kind.INFINITY.holds(x.host).any()
  return value.node.primitive in _STEEP or (
      is_infinite(value) and not any(map(is_infinite, value.node.inputs)))


def _is_at_a_point(walker: Walker, mask: Step) -> bool:
  """Whether it tests two inexact numbers for equality, or finds them equal, as `x > 0` may."""
  test = walker.comparison(mask.operands[0]) if mask.primitive is lax.select_n_p else None
  return bool(test and len(test.operands) == 2
              and (test.primitive in (lax.eq_p, lax.ne_p)
                   or test.operands[0].item == test.operands[1].item)
              and all(graph.is_inexact(x.value.host) and not x.has(Kind.NAN) for x in test.operands)
              and not sources.same_call(test.node.source, mask.node.source))


def _is_slope_of_a_library_rule(step: Step) -> bool:
  """Special functions select among formulas for their slopes. That is no mask of the user's."""
  source = step.node.source
  return (step.primitive is lax.select_n_p and not step.node.backward
          and not sources.custom_rule(source)
          and any(call.rule for call in sources.notes_of(source, notes.Caller)))


def _is_rule_of_a_product(step: Step) -> bool:
  """Other forward rules put the tangent first."""
  rules = sources.notes_of(step.node.source, notes.Derivative)
  return not rules or rules[-1].of in operations.PRODUCTS


def _is_basis(step: Step) -> bool:
  return any(code is api._std_basis.__code__ for code, _ in sources.frames(step.node.source))


def _is_constant(trail: Trail) -> bool:
  """Whether the zero is a literal, or the filling of a selection."""
  return not trail.leaf.value.host.shape if trail.leaf else trail.steps[-1].primitive in _SELECTIONS


def _indicator(trail: Trail) -> Element | None:
  """The boolean or the integer that the zero was converted from."""
  if trail.leaf is None and (last := trail.steps[-1]).primitive is lax.convert_element_type_p:
    if not graph.is_inexact(last.operands[0].value.host):
      return last.operands[0]
  return None


def _lets_nan_pass(walker: Walker, mask: Step, predicate: Element) -> bool:
  """relu, max and clip have a zero slope at NaN, but they return it. So it is live."""
  test = walker.comparison(predicate)
  return bool(test and test.primitive not in (lax.ne_p, lax.is_finite_p)
              and any(x.has(Kind.NAN) for x in test.operands)
              and sources.same_call(test.node.source, mask.node.source))
