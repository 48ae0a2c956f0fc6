"""Turns the trail of a NaN or an infinity into a cause, a chain of findings and a remedy."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import lax
from jax._src.fork.base import structure
from jax._src.fork.explain import (
  constants,
  decisions,
  events,
  graph,
  growth,
  masked_zeros,
  operations,
  origins,
  remedies,
  replayable,
  walk,
  with_checks,
)
from jax._src.fork.explain.graph import Element, Kind
from jax._src.fork.explain.report import Cause, Event, Report
from jax._src.fork.explain.walk import Step, Trail, Walker
from jax._src.lax import linalg

# Made of finite numbers, these are NaN only if partial results overflow.
_ACCUMULATIONS = frozenset({
    lax.convert_element_type_p, lax.cumprod_p, lax.cumsum_p, lax.fft_p, lax.mul_p,
    lax.reduce_prod_p, lax.reduce_sum_p, lax.reduce_window_sum_p, lax.scatter_add_p,
    linalg.triangular_solve_p})
_MOST_ANCESTORS = 50
_MOST_DATA = 3
_MOST_DETOURS = 8  # A loop may test a number and write another in its place, at every step.

Verdict = tuple[Cause, str]


class Diagnosis:
  """The explanation of one NaN or infinity."""

  def __init__(self, walker: Walker, start: Element, kind: Kind):
    self._walker = walker
    self._findings: list[tuple[str, Event | None]] = []
    self._fields: dict[str, Any] = {}
    self._left_range = False
    self._overflowed: Step | None = None
    self._is_repeated = False
    self._detours = 0
    self.is_written = False  # Whether it is an infinity that the code holds, such as a mask.
    self.origin: object = None  # Equal for two numbers from one argument or line.
    try:
      self.cause, self._remedy = (self._explain_nan(start) if kind is Kind.NAN
                                  else self._explain_infinity(start, None))
      origin = self._fields["origin"] = self._fields.get("origin") or self._fields.get("infinity")
      self.origin = self._fields.get("argument") or (origin and (origin.line, origin.package_line))
      if self.cause == "overflow" and self._overflowed:
        self._explain_growth(self._overflowed)
    except graph.Raised as stop:
      self.cause, self._remedy = "opaque", remedies.OPAQUE
      self._add(f"It cannot be followed further, because {stop.node.primitive} raised when it was "
                f"run again: {stop.__cause__!r:.200}",
                events.of_node(stop.node), "origin")
    except graph.Deleted as stop:
      self.cause, self._remedy = "opaque", remedies.DELETED
      self._add(f"It cannot be followed further, because {stop.argument or 'an array'} was deleted "
                "during the call.")
    except walk.OnlyWhenCompiled as stop:
      self.cause, self._remedy = "compiled", remedies.COMPILED
      subject = "What led to it" if self._findings else "It"
      self._add(f"{subject} appears only when this is compiled, and not when its operations run "
                "one by one.", events.of_node(stop.node) if stop.node else None, "origin")
    except replayable.Unrepeatable as stop:
      self.cause, self._remedy = "opaque", remedies.OPAQUE
      self._add(f"It comes out of a loop, a branch or a shard_map that uses {stop.primitive}, "
                f"which cannot be run again to look inside: {stop.reason}.",
                events.at_source(stop.primitive.name, stop.source), "origin")

  def report(self, summary: str, *first: tuple[str, Event | None]) -> Report:
    return Report(self.cause, summary, (*first, *self._findings), self._remedy, **self._fields)

  def _add(self, sentence: str, event: Event | None = None, field: str | None = None) -> None:
    self._findings.append((sentence.replace("{}", event.formula if event else ""), event))
    if field:
      self._fields.setdefault(field, event)

  def _trail(self, start: Element, kind: Kind) -> tuple[Trail, constants.Choice | None]:
    """Goes on where the number was written only because a test found another of its kind."""
    trail = self._walker.follow(start, kind)
    while (choice := constants.choice_of(self._walker, trail)) and (given := choice.tested(kind)):
      if choice.step.primitive is lax.cond_p and not self._may_go_on():
        break
      rest = self._walker.follow(given, kind)
      is_bare = all(step.primitive in operations.PLUMBING for step in rest.steps)
      if constants.is_constant(rest) and (is_bare or kind is Kind.INFINITY) and (
          not constants.choice_of(self._walker, rest)):
        break  # The test was against a constant.
      trail = rest._replace(steps=trail.steps + rest.steps)
    return trail, choice

  def _may_go_on(self) -> bool:
    self._detours += 1
    return self._detours <= _MOST_DETOURS

  def _explain_nan(self, nan: Element) -> Verdict:
    trail, choice = self._trail(nan, Kind.NAN)
    verdict = (self._explain_undefined(choice) if choice and choice.by_library
               else self._explain_birth(trail))
    masking = None if verdict[0] == "opaque" else masked_zeros.find(self._walker, trail)
    # Against any other zero, the true value of what overflowed matters.
    if not masking or (self._left_range and not masking.excuses_overflow):
      return verdict
    if self._is_repeated and not masking.hides_whole_matrix:
      return verdict
    if masking.is_exact:
      return self._explain_mask(masking, trail)
    # Only where the value is finite does a limit exist.
    is_slope = trail.leaf is None and masking.product is trail.steps[-1]
    return ("domain", remedies.VANISHING) if is_slope and verdict[0] == "domain" else verdict

  def _explain_birth(self, trail: Trail) -> Verdict:
    if trail.leaf:
      return self._explain_given(trail, "NaN", "origin")
    birth = trail.steps[-1]
    event = events.of_step(birth)
    if _is_opaque(birth):
      given = any(Kind.NAN.holds(v.host).any() for v in birth.node.inputs)
      self._add(f"It comes out of {birth.primitive}, which cannot be looked into. Its operands "
                f"hold {'a NaN too, which may or may not be the cause' if given else 'no NaN'}.",
                event, "origin")
      return "opaque", remedies.OPAQUE
    if birth.primitive is lax.gather_p and not birth.operands:
      event = dataclasses.replace(event, operands=(birth.node.inputs[0].host.copy(),
                                                   self._index_as_given(birth)))
    self._add("The NaN was made by {}.", event, "origin")
    if infinite := origins.infinite_operands(birth):
      verdict = self._explain_infinity(infinite[0], birth)
      for zero in [x for x in birth.operands if x.has(Kind.ZERO)]:
        self._explain_range_of_zero(zero)
      return verdict
    if divisor := origins.zero_at_pole(birth):
      if repeated := self._explain_repetition(birth):
        return repeated
      if self._explain_range_of_zero(divisor):
        return self._overflow(birth)
    elif birth.primitive in _ACCUMULATIONS | operations.CONTRACTIONS:
      self._add("Its operands are finite, so it overflowed on the way to its result.")
      self._fields["infinity"], self._overflowed = event, birth
      return self._overflow(birth)
    if event.package_line:
      self._explain_operand(birth, event)
    return "domain", remedies.for_domain(birth.primitive)

  def _index_as_given(self, gather: Step) -> np.ndarray:
    indices, offsets = gather.node.inputs[1], gather.node.params["dimension_numbers"].offset_dims
    row = tuple(i for axis, i in enumerate(gather.result.at) if axis not in offsets)

    def given(index: Element) -> Any:
      made = self._walker.producer(index)
      is_wrapped = made and with_checks.wraps_index(made.primitive, made.node.source.traceback)
      return made.operands[1].item if made and is_wrapped else index.item

    return np.squeeze([given(Element(indices, (*row, k))) for k in range(indices.host.shape[-1])])

  def _explain_operand(self, birth: Step, event: Event) -> None:
    """A package may compute long after the user's line has run, as NumPyro's log_prob does."""
    for value in itertools.islice(self._walker.ancestors(birth), _MOST_ANCESTORS):
      if value.argument:
        return self._add(f"Its operand was computed from the argument {value.argument}.")
      if value.node and (source := events.of_node(value.node)).line not in (None, event.line):
        return self._add("Its operand was computed from the result of this line.", source,
                         "operand")

  def _overflow(self, nan: Step | None) -> Verdict:
    self._left_range = True
    in_derivative = nan and nan.node.backward and nan.primitive in (lax.mul_p, lax.div_p)
    return "overflow", remedies.OVERFLOW_IN_DERIVATIVE if in_derivative else remedies.OVERFLOW

  def _explain_growth(self, overflow: Step) -> None:
    if found := growth.find(overflow.node):
      self._add(found.sentence)
      if found.sizes:
        self._fields["growth"], self._remedy = found.sizes, remedies.GROWTH
    elif large := growth.large_argument(
        itertools.islice(self._walker.ancestors(overflow), _MOST_ANCESTORS),
        overflow.result.value.host.dtype):
      self._add(large)

  def _add_answer(self, choice: constants.Choice, predicate: str, field: str) -> None:
    """Tells of a constant that a library returned, as if its function were one operation."""
    event = events.of_step(choice.step)
    name = choice.author or "A function of JAX"
    tested = events.of_step(choice.test) if choice.test and not walk.is_isnan(choice.test) else None
    self._add(f"{name} {predicate}." + (f" It found {tested.formula}." if tested else ""),
              dataclasses.replace(event, operation=name, function=None, rule=None,
                                  operands=tested.operands if tested else ()), field)

  def _explain_undefined(self, choice: constants.Choice) -> Verdict:
    self._add_answer(choice, "has no result for these arguments, and returned NaN", "origin")
    return "domain", remedies.UNDEFINED

  def _explain_data(self, subject: str, operands: Sequence[Element]) -> None:
    if 0 < len(data := self._walker.data(operands)) <= _MOST_DATA:
      listed = ", and from ".join(f"{_holder(x)}, which is {events.number(x)}" for x in data)
      self._add(f"{subject} comes from {listed}.")
      self._fields.update(argument=data[0].value.argument, index=data[0].at)

  def _explain_given(self, trail: Trail, what: str, field: str) -> Verdict:
    assert trail.leaf is not None
    value, at = trail.leaf
    step = constants.first_use(trail)
    use = events.of_step(step) if step else None
    then = " It was first used by {}." if use else ""
    if value.is_unrecorded:
      self._add(f"The {what} is in an array that was made out of sight, such as by a function "
                f"that was compiled ahead of time.{then}", use, field)
      return "opaque", remedies.UNRECORDED
    if what == "NaN" and constants.is_placeholder_of_a_package(trail):
      self._add(f"The NaN is a constant that a package wrote.{then}", use, field)
      return "domain", remedies.PLACEHOLDER
    if constants.is_constant(trail):
      self._add(f"The {what} is a constant: it is written in the code, or was computed outside "
                f"JAX.{then}", use, field)
      self.is_written = what != "NaN"
      return ("input", remedies.CONSTANT) if what == "NaN" else (
          "overflow", remedies.WRITTEN_INFINITY)
    self._add(f"The {what} was already in {_holder(trail.leaf)}.{then}", use, field)
    self._fields.update(argument=value.argument, index=at)
    if value.is_state:
      return "state", remedies.STATE
    return "input", remedies.INPUT if what == "NaN" else remedies.WRITTEN_INFINITY

  def _explain_infinity(self, element: Element, nan: Step | None) -> Verdict:
    """`nan` is the operation that made a NaN of it, unless the infinity itself is the symptom."""
    trail, choice = self._trail(element, Kind.INFINITY)
    if choice and (choice.by_library or not nan) and (cause := self._nan_behind(choice)):
      self._add("The infinity was written because a test found a NaN.",
                events.of_step(choice.step), "infinity")
      return self._explain_nan(cause)
    if choice and choice.by_library:
      self._add_answer(choice, f"returned {events.number(choice.step.result)} for these arguments",
                       "infinity")
      # NumPy may have made the test. What was discarded then shows what it was about.
      tested = choice.test.operands if choice.test else ()
      self._explain_data("That element", [*tested, *choice.step.operands[bool(choice.predicate):]])
      is_density = re.search("log_?(pdf|pmf|prob)", choice.author or "")
      return "domain", remedies.IMPOSSIBLE if is_density else remedies.NO_FINITE_RESULT
    if choice and not nan:
      because = f" The test was {events.of_step(choice.test).formula}." if choice.test else ""
      self._add(f"The infinity is a constant, which was chosen here.{because}",
                events.of_step(choice.step), "infinity")
      self.is_written = True
      return "domain", remedies.CHOSEN_INFINITY
    if trail.leaf:
      verdict = self._explain_given(trail, "infinity", "infinity")
      own = {"input": remedies.INFINITE_INPUT, "overflow": remedies.CONSTANT_INFINITY}
      return verdict[0], verdict[1] if nan else own.get(*verdict)
    birth, kind = trail.steps[-1], origins.of_infinity(trail)
    event = events.of_step(birth)
    if _is_opaque(birth):
      self._add(f"The infinity comes out of {birth.primitive}, which cannot be looked into.", event,
                "infinity")
      return "opaque", remedies.OPAQUE
    if kind == "given":
      self._add("The infinity was filled in by {}.", event, "infinity")
      self.is_written = True
      return "overflow", remedies.WRITTEN_INFINITY if nan else remedies.CONSTANT_INFINITY
    if kind == "overflow":
      self._add(f"The infinity is an overflow of {birth.result.value.host.dtype}: {{}}.", event,
                "infinity")
      self._overflowed = birth
      return self._overflow(nan)
    return self._explain_pole(birth, nan)

  def _nan_behind(self, choice: constants.Choice) -> Element | None:
    found = self._may_go_on() and choice.predicate and decisions.find(self._walker,
                                                                           choice.predicate)
    return found.element if found and found.kind is Kind.NAN else None

  def _explain_pole(self, birth: Step, nan: Step | None) -> Verdict:
    zero = origins.zero_at_pole(birth)
    if zero and not nan and self._may_go_on():
      # The log of exp(-inf), as in logsumexp, only hands on an infinity.
      if earlier := origins.infinity_behind(self._walker.follow(zero, Kind.ZERO)):
        return self._explain_infinity(earlier, None)
    self._add("The infinity is a pole: {}.", events.of_step(birth), "infinity")
    if repeated := self._explain_repetition(birth):
      return repeated
    if zero and self._explain_range_of_zero(zero):
      return self._overflow(nan)
    if birth.primitive is linalg.triangular_solve_p:
      return "domain", remedies.for_domain(birth.primitive)
    if not nan:
      if zero and (given := self._walker.follow(zero, Kind.ZERO).leaf) and given.at:
        zero = given
      self._explain_data("Its operand", [zero] if zero else birth.operands)
      is_slope = birth.is_derivative and birth.primitive is not lax.log_p
      return "domain", remedies.STEEP if is_slope else remedies.AT_POLE
    is_slope = (nan.is_derivative and nan.primitive in operations.PRODUCTS
                and birth.primitive is not lax.log_p)
    return "domain", remedies.INFINITE_SLOPE if is_slope else remedies.POLE

  def _explain_repetition(self, birth: Step) -> Verdict | None:
    """Says so, if `birth` divides by the gap between two eigenvalues or singular values."""
    if not (decomposition := origins.decomposition_behind(birth)):
      return None
    name = "singular value" if decomposition is linalg.svd_p else "eigenvalue"
    self._add(f"The matrix has a repeated {name}"
              f"{', or one that is zero' if decomposition is linalg.svd_p else ''}. The derivative "
              f"of {decomposition} divides by the gaps between {name}s.")
    self._is_repeated = True
    return "domain", remedies.REPEATED.format(name)

  def _explain_range_of_zero(self, element: Element) -> bool:
    """Says so, if the zero is one only because a number left the range of its dtype."""
    step = origins.range_error(self._walker, self._walker.follow(element, Kind.ZERO))
    if step is None:
      return False
    event, dtype = events.of_step(step), step.result.value.host.dtype
    known = self._fields.get("infinity")
    self._overflowed = self._overflowed or step
    if step.result.has(Kind.ZERO):
      self._add(f"The zero comes from an underflow of {dtype}: {{}}.", event)
    elif not known or (known.line, known.formula) != (event.line, event.formula):
      self._add(f"The zero comes from an overflow of {dtype}: {{}}.", event, "infinity")
    return True

  def _explain_mask(self, masking: masked_zeros.Masking, trail: Trail) -> Verdict:
    product, mask = masking.product, events.of_step(masking.mask) if masking.mask else None
    if trail.leaf or product is not trail.steps[-1]:
      self._add("It entered the derivative through a product with zero: {}.",
                events.of_step(product))
    if mask is None:
      self._add("The zero was given as a tangent or a cotangent.")
    elif masking.is_basis:
      self._add("The zero is an entry of the identity matrix that a Jacobian starts from.", mask,
                "mask")
    elif masking.is_selection:
      self._add("The zero stands for an element that was masked out here.", mask, "mask")
    else:
      self._add("The zero is a cotangent, which became zero here: {}.", mask, "mask")
    if not masking.is_selection:
      return "masked", remedies.ZERO_COTANGENT
    return "masked", remedies.MASKED + (remedies.SINGLE_POINT if masking.is_at_a_point else "")


def _holder(leaf: Element) -> str:
  value, at = leaf
  holder = f"the argument {value.argument}" if value.argument else (
      f"an array of shape {np.shape(value.host)} that the function closes over or gets from NumPy")
  return f"{holder}, at {list(at)}" if at else holder


def _is_opaque(step: Step) -> bool:
  shape = step.node.shape
  return not operations.is_of_jax(step.primitive) or (
      isinstance(shape, structure.Opaque) and not isinstance(shape, structure.Combiner))
