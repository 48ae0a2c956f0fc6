"""Turns the trail of a NaN into a cause, a chain of findings and a remedy."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import sys
from typing import Any

from jax._src import core, lax
from jax._src.fork.base import structure
from jax._src.fork.explain import (
  events,
  masked_zeros,
  operations,
  origins,
  remedies,
  replayable,
  sources,
  walk,
  written_nans,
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
_PLUMBING = frozenset({
    lax.broadcast_in_dim_p, lax.convert_element_type_p, lax.copy_p, lax.reshape_p, lax.squeeze_p,
    core.stage_p, lax.transpose_p})


class Diagnosis:
  """The explanation of one NaN."""

  def __init__(self, walker: Walker, nan: Element):
    self._walker = walker
    self._findings: list[tuple[str, Event | None]] = []
    self._fields: dict[str, Any] = {}
    self._left_range = False
    self.origin: object = None  # Equal for two NaNs from one argument or line.
    try:
      trail = self._trail(nan)
      self.cause, self._remedy = self._explain_birth(trail)
      origin = self._fields["origin"]
      self.origin = self._fields.get("argument") or (origin and (origin.line, origin.package_line))
      masking = None if self.cause == "opaque" else masked_zeros.find(walker, trail)
      # Against any other zero, the true value of what overflowed matters.
      if masking and (masking.excuses_overflow or not self._left_range):
        self.cause, self._remedy = self._explain_mask(masking, trail)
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

  def report(self, summary: str) -> Report:
    return Report(self.cause, summary, tuple(self._findings), self._remedy, **self._fields)

  def _add(self, sentence: str, event: Event | None = None, field: str | None = None) -> None:
    self._findings.append((sentence.replace("{}", event.formula if event else ""), event))
    if field:
      self._fields.setdefault(field, event)

  def _trail(self, nan: Element) -> Trail:
    trail = self._walker.follow(nan, Kind.NAN)
    while (written := self._written_nan(trail)) and written[1] and (
        given := next((x for x in written[1].operands if x.has(Kind.NAN)), None)):
      rest = self._walker.follow(given, Kind.NAN)
      trail = Trail(trail.steps + rest.steps, rest.leaf)
    return trail

  def _written_nan(self, trail: Trail) -> tuple[Step, Step | None] | None:
    """If the NaN was written on purpose, the step that did so and the comparison behind it."""
    if trail.leaf is None:
      birth = trail.steps[-1]
      if not written_nans.computes_nan(birth.node.source):
        return None
      choice = self._walker.producer(birth.operands[0], through=_PLUMBING)
      is_choice = choice and choice.primitive is lax.select_n_p
      return birth, self._walker.comparison(choice.operands[0]) if choice and is_choice else None
    if trail.leaf.value.argument or trail.leaf.value.host.shape:
      return None
    choice = _first_use(trail)
    if choice and choice.primitive is lax.select_n_p:
      test = self._walker.comparison(choice.operands[0])
      if test and (sources.same_call(test.node.source, choice.node.source)
                   or any(x.has(Kind.NAN) for x in test.operands)):
        return choice, test
    return None

  def _explain_birth(self, trail: Trail) -> tuple[Cause, str]:
    if written := self._written_nan(trail):
      return self._explain_undefined(*written)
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
    self._add("The NaN was made by {}.", event, "origin")
    if infinite := origins.infinite_operands(birth):
      verdict = self._explain_infinity(infinite[0], birth)
      for zero in [x for x in birth.operands if x.has(Kind.ZERO)]:
        self._explain_range_of_zero(zero)
      return verdict
    if divisor := origins.zero_at_pole(birth):
      if self._explain_range_of_zero(divisor):
        return self._overflow(birth)
    elif birth.primitive in _ACCUMULATIONS | operations.CONTRACTIONS:
      self._add("Its operands are finite, so it overflowed on the way to its result.")
      self._fields["infinity"] = event
      return self._overflow(birth)
    if event.package_line:
      self._explain_operand(birth, event)
    return "domain", remedies.for_domain(birth.primitive)

  def _explain_operand(self, birth: Step, event: Event) -> None:
    """A package may compute long after the user's line has run, as NumPyro's log_prob does."""
    for value in itertools.islice(self._walker.ancestors(birth), _MOST_ANCESTORS):
      if value.argument:
        return self._add(f"Its operand was computed from the argument {value.argument}.")
      if value.node and (source := events.of_node(value.node)).line not in (None, event.line):
        return self._add("Its operand was computed from the result of this line.", source,
                         "operand")

  def _overflow(self, birth: Step) -> tuple[Cause, str]:
    self._left_range = True
    in_derivative = birth.node.backward and birth.primitive in (lax.mul_p, lax.div_p)
    return "overflow", remedies.OVERFLOW_IN_DERIVATIVE if in_derivative else remedies.OVERFLOW

  def _explain_undefined(self, choice: Step, test: Step | None) -> tuple[Cause, str]:
    event = events.of_step(choice)
    name = event.function or "A function of JAX"
    tested = events.of_step(test) if test else None
    self._add(f"{name} is undefined for these arguments, and returned NaN."
              + (f" It found {tested.formula}." if tested else ""),
              dataclasses.replace(event, operation=name, function=None, rule=None,
                                  operands=tested.operands if tested else ()), "origin")
    return "domain", remedies.UNDEFINED

  def _explain_given(self, trail: Trail, what: str, field: str) -> tuple[Cause, str]:
    assert trail.leaf is not None
    value, at = trail.leaf
    step = _first_use(trail)
    use = events.of_step(step) if step else None
    then = " It was first used by {}." if use else ""
    if value.is_unrecorded:
      self._add(f"The {what} is in an array that was made out of sight, such as by a function "
                f"that was compiled ahead of time.{then}", use, field)
      return "opaque", remedies.UNRECORDED
    if not value.argument and not value.host.shape:
      self._add(f"The {what} is a constant: it is written in the code, or was computed outside "
                f"JAX.{then}", use, field)
      return ("input", remedies.CONSTANT) if what == "NaN" else (
          "overflow", remedies.WRITTEN_INFINITY)
    holder = f"the argument {value.argument}" if value.argument else (
        f"an array of shape {value.host.shape} that the function closes over or gets from NumPy")
    self._add(f"The {what} was already in {holder}{f', at {list(at)}' if at else ''}.{then}",
              use, field)
    self._fields.update(argument=value.argument, index=at)
    return "input", remedies.INPUT if what == "NaN" else remedies.WRITTEN_INFINITY

  def _explain_infinity(self, element: Element, nan: Step) -> tuple[Cause, str]:
    trail = self._walker.follow(element, Kind.INFINITY)
    if trail.leaf:
      return self._explain_given(trail, "infinity", "infinity")
    birth, kind = trail.steps[-1], origins.of_infinity(trail)
    event = events.of_step(birth)
    if _is_opaque(birth):
      self._add(f"The infinity comes out of {birth.primitive}, which cannot be looked into.", event,
                "infinity")
      return "opaque", remedies.OPAQUE
    if kind == "given":
      self._add("The infinity was filled in by {}.", event, "infinity")
      return "overflow", remedies.WRITTEN_INFINITY
    if kind == "overflow":
      self._add(f"The infinity is an overflow of {element.value.host.dtype}: {{}}.", event,
                "infinity")
      return self._overflow(nan)
    self._add("The infinity is a pole: {}.", event, "infinity")
    if (zero := origins.zero_at_pole(birth)) and self._explain_range_of_zero(zero):
      return self._overflow(nan)
    if birth.primitive is linalg.triangular_solve_p:
      return "domain", remedies.for_domain(birth.primitive)
    is_slope = (nan.is_derivative and nan.primitive in operations.PRODUCTS
                and birth.primitive is not lax.log_p)
    return "domain", remedies.INFINITE_SLOPE if is_slope else remedies.POLE

  def _explain_range_of_zero(self, element: Element) -> bool:
    """Says so, if the zero is one only because a number left the range of its dtype."""
    step = origins.range_error(self._walker, self._walker.follow(element, Kind.ZERO))
    if step is None:
      return False
    event, dtype = events.of_step(step), step.result.value.host.dtype
    known = self._fields.get("infinity")
    if step.result.has(Kind.ZERO):
      self._add(f"The zero comes from an underflow of {dtype}: {{}}.", event)
    elif not known or (known.line, known.formula) != (event.line, event.formula):
      self._add(f"The zero comes from an overflow of {dtype}: {{}}.", event, "infinity")
    return True

  def _explain_mask(self, masking: masked_zeros.Masking, trail: Trail) -> tuple[Cause, str]:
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
    return "masked", remedies.MASKED if masking.is_selection else remedies.ZERO_COTANGENT


def _first_use(trail: Trail) -> Step | None:
  """The first operation that did more to the leaf than reshape it, or else the very first."""
  uses = [step for step in trail.steps if step.primitive not in _PLUMBING] or trail.steps
  return uses[-1] if uses else None


def _is_opaque(step: Step) -> bool:
  shape = step.node.shape
  return step.primitive not in _primitives_of_jax() or (
      isinstance(shape, structure.Opaque) and not isinstance(shape, structure.Combiner))


@functools.cache
def _primitives_of_jax() -> frozenset[core.Primitive]:
  modules = [module for name, module in list(sys.modules.items()) if name.startswith("jax._src.")]
  return frozenset(x for module in modules for x in vars(module).values()
                   if isinstance(x, core.Primitive))
