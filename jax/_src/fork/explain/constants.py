"""Who wrote a NaN or an infinity that is a constant, and which test chose it.

  jnp.where(x < 0, -jnp.inf, log_density)

Inside a library, that is an answer about `x`. It is no mask of the user's, and no bad data.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from jax._src import lax
from jax._src.fork.explain import notes, operations, sources, walk, written_nans
from jax._src.fork.explain.graph import Element, Kind
from jax._src.fork.explain.walk import Step, Trail, Walker

# No function of these takes a value to fill in, so one that is selected there is its own.
_NUMERICAL_MODULES = ("jax.scipy.", "jax.numpy.linalg.", "jax.lax.linalg.")


class Choice(NamedTuple):
  step: Step  # The selection or the branch that gave the constant.
  test: Step | None  # The comparison that decided it.
  predicate: Element | None
  by_library: bool  # Whether a function of JAX or of a package wrote it, for reasons of its own.

  @property
  def author(self) -> str | None:
    """The name of that function."""
    source = self.step.node.source
    if made := sources.notes_of(source, notes.Made):
      return made[-1].function
    in_package = sources.lines(source)[1]
    if in_package and self.test and not sources.same_call(self.test.node.source, source):
      return f"{in_package.function} of {(in_package.package_file or '').partition(os.sep)[0]}"
    return sources.library_function(source)

  def tested(self, kind: Kind) -> Element | None:
    """An operand of the test that had `kind`, other than the bound in `x < inf`."""
    operands = self.test.operands if self.test else ()
    return next((x for x in operands
                 if x.has(kind) and not (kind is Kind.INFINITY and walk.is_literal(x.value))), None)


def is_constant(trail: Trail) -> bool:
  return bool(trail.leaf and not trail.leaf.value.argument and not trail.leaf.value.host.shape
              and not trail.leaf.value.is_unrecorded)


def first_use(trail: Trail) -> Step | None:
  """The first operation that did more to the leaf than reshape it, or else the very first."""
  uses = [step for step in trail.steps if step.primitive not in operations.PLUMBING] or trail.steps
  return uses[-1] if uses else None


def choice_of(walker: Walker, trail: Trail) -> Choice | None:
  """How the constant at the end of `trail` came to be used, if it was chosen."""
  if trail.leaf is None:
    return _computed_nan(walker, trail.steps[-1])
  if not is_constant(trail):
    return None
  use = first_use(trail)
  is_numerical = bool(use and (sources.library_function(use.node.source) or "").startswith(
      _NUMERICAL_MODULES))
  step = use if use and use.primitive is lax.select_n_p else None
  if use and is_numerical and not trail.branch:
    # It may first choose the sign, rule out a NaN, or compute with the constant.
    call = [x for x in trail.steps[::-1] if sources.same_call(x.node.source, use.node.source)]
    selections = [x for x in call if x.primitive is lax.select_n_p]
    step = max(selections, key=lambda x: _telling(walker, x), default=None)
    if not step:
      return Choice(call[-1], None, None, True)
  if step:
    predicate = step.operands[0]
  elif trail.branch and (node := trail.branch.value.node):
    step, predicate = Step(trail.branch, node, [], []), Element(node.inputs[0], ())
  else:
    return None
  test, source = walker.comparison(predicate), step.node.source
  is_density = sources.notes_of(source, notes.Made) and sources.lines(source)[1]
  return Choice(step, test, predicate, bool(is_numerical or is_density or (test and (
      sources.same_call(test.node.source, source)
      or sources.same_call_of_a_package(test.node.source, source)))))


def _telling(walker: Walker, selection: Step) -> tuple[int, ...]:
  """How much its test says about why the result is not finite."""
  if not (test := walker.comparison(selection.operands[0])):
    return ()
  is_a_miss = test.primitive is lax.eq_p and not test.result.item
  return (any(x.has(Kind.NAN) for x in test.operands), not (is_a_miss or walk.is_isnan(test)),
          selection.result.has(Kind.NAN)
          or max((x.value.host.size for x in walker.data(test.operands)), default=0))


def _computed_nan(walker: Walker, birth: Step) -> Choice | None:
  if not birth.result.has(Kind.NAN) or not written_nans.computes_nan(birth.node.source):
    return None
  choice = walker.producer(birth.operands[0])
  predicate = choice.operands[0] if choice and choice.primitive is lax.select_n_p else None
  return Choice(birth, predicate and walker.comparison(predicate), predicate, True)


def is_placeholder_of_a_package(trail: Trail) -> bool:
  """Whether a package filled an array with the constant, or selected it."""
  if not is_constant(trail) or not (use := first_use(trail)):
    return False
  first_steps = trail.steps[trail.steps.index(use):]
  return any(step.primitive in (lax.broadcast_in_dim_p, lax.select_n_p)
             and sources.lines(step.node.source)[1] for step in first_steps)
