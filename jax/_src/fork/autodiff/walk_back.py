"""Transposes a `while_loop` whose carry is in part linear, and in part a *state* that is not.

The body splits into a step of the state, which also gives residuals, and a linear map of those.
The transpose applies that map's transpose for each step, last first.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from jax._src import ad_util, core, lax, util
from jax._src import numpy as jnp
from jax._src.fork.autodiff import batch_history, batches, budget, checkpoints, replay, with_varying
from jax._src.fork.autodiff.checkpoints import Values
from jax._src.fork.base import jaxprs, structure, vma
from jax._src.interpreters import ad
from jax._src.interpreters import partial_eval as pe
from jax._src.typing import Array

# Marks a test that compares a counter from 0 with its only constant.
COUNTED = "counted_while_cond"


@dataclasses.dataclass
class _Body:
  known: core.Jaxpr   # (constants, state) -> (state, residuals)
  linear: core.Jaxpr  # (residuals, linear constants, linear carry) -> linear carry
  is_linear: list[bool]  # For each carry.

  @property
  def size(self) -> int:
    return self.is_linear.count(False)


def divergent_axes(loop: structure.Loop) -> vma.Axes:
  """The mesh axes along which devices may take different numbers of steps."""
  assert loop.test
  return vma.of_type(loop.test.out_avals[0]) - with_varying.written_collectives(*loop.jaxprs)


def transpose(loop: structure.Loop, args: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
  assert loop.test
  test_consts, consts, carry, _ = loop.split(args)
  axes, local = vma.of_type(loop.test.out_avals[0]), divergent_axes(loop)
  step, test = (_replayable(jaxpr, axes, local) for jaxpr in loop.jaxprs)
  body = _split(step, _are_linear(consts), _are_linear(carry))
  test, _, (is_linear,), _ = pe.partial_eval_jaxpr_nounits(
      test, _are_linear(test_consts) + body.is_linear, False)
  if is_linear:
    raise ValueError(
        f"cannot transpose the while_loop of {step.debug_info.func_src_info}, because its number "
        "of steps depends on the input that it should be linear in. Use a fixed number of steps, "
        "or lax.custom_linear_solve.")

  known_tests, known_consts, state = (
      [vma.vary(x, axes) for x in util.partition_list(linear, xs)[0]] for linear, xs in
      [(_are_linear(test_consts), test_consts), (_are_linear(consts), consts),
       (body.is_linear, carry)])
  count = batches.checked_count(loop.test, _count(body, test, known_tests, known_consts, state))
  coupled = batches.are_coupled(loop.body)
  if not coupled:
    axes_of = util.partition_list(_are_linear(consts), batch_history.constant_axes(loop))[0]
    known_consts = [batches.borrowing(count > 0, x, its) for x, its in zip(known_consts, axes_of)]
  given = [vma.vary(ad.instantiate_zeros(ct), axes)
           for ct in util.partition_list(body.is_linear, cotangents)[1]]
  primals = [count, *known_consts, *state]
  types = list(map(core.typeof, [*primals, *given]))
  limit = budget.while_loop_grad_bytes.value

  def trace(elements: core.DimSize) -> core.Jaxpr:
    def run(count: Array, *values: Any) -> Values:
      return _reverse(body, coupled, limit, elements, count,
                      *util.split_list(values, [len(known_consts), len(state)]))
    return jaxprs.trace_like(step, run, types)

  results = iter(batches.sized_call(trace, primals, given))
  found = [next(results) if linear else None for linear in _are_linear(consts) + body.is_linear]
  return [None] * len(test_consts) + [
      with_varying.cotangent(ct, x.aval) if ad.is_undefined_primal(x) else None
      for x, ct in zip([*consts, *carry], found, strict=True)]


def _are_linear(operands: Sequence[Any]) -> list[bool]:
  return list(map(ad.is_undefined_primal, operands))


def _replayable(jaxpr: core.Jaxpr, axes: vma.Axes, local: vma.Axes) -> core.Jaxpr:
  jaxpr = replay.without_refs(replay.silenced(jaxpr))
  return with_varying.uniformly(jaxpr, axes, local) if axes else jaxpr


def _split(body: core.Jaxpr, consts: list[bool], carry: list[bool]) -> _Body:
  while True:  # A carry that starts from zeros may become linear.
    known, linear, after, _ = pe.partial_eval_jaxpr_nounits(body, consts + carry, carry)
    if list(after) == carry:
      return _Body(known, linear, carry)
    carry = list(after)


def _part(jaxpr: core.Jaxpr, outputs: Sequence[bool], *args: Any) -> Values:
  """Computes only some outputs. An argument that they do not need may be None."""
  pruned, used = pe.dce_jaxpr(jaxpr, outputs)
  return core.jaxpr_as_fun(pruned)(*util.partition_list(used, args)[1])


def _needed_state(body: _Body, state: Sequence[bool], residuals: Sequence[bool]) -> list[bool]:
  """The parts of the state that it takes to compute these, step after step."""
  state = list(state)
  while True:
    used = pe.dce_jaxpr(body.known, [*state, *residuals])[1]
    grown = [a or b for a, b in zip(state, used[len(used) - body.size:])]
    if grown == state:
      return state
    state = grown


def _spread(needed: Sequence[bool], state: Values) -> Values:
  return util.merge_lists(needed, [None] * needed.count(False), state)


def _count(body: _Body, test: core.Jaxpr, test_consts: Values, consts: Values,
           state: Values) -> Array:
  """The steps of each element. Only what the test depends on is run."""
  if test.debug_info.traced_for == COUNTED and len(test_consts) == 1 and not any(
      aval.shape for aval in (test.in_avals[0], test.out_avals[0])):
    return test_consts[0]
  no_residuals = [False] * (len(body.known.outvars) - body.size)
  only_predicate = [i == 0 for i in range(len(test.outvars))]
  tested = pe.dce_jaxpr(test, only_predicate)[1][len(test_consts):]
  needed = _needed_state(body, tested, no_residuals)
  goes_on = lambda state: _part(test, only_predicate, *test_consts, *_spread(needed, state))[0]

  def step(carry: tuple[Array, Array, Values]) -> tuple[Array, Array, Values]:
    active, count, state = carry
    after = _part(body.known, needed + no_residuals, *consts, *_spread(needed, state))
    state = batches.where(active, after, state) if active.shape else after
    return active & goes_on(state), count + active.astype(np.int32), state

  state = util.partition_list(needed, state)[1]
  active = goes_on(state)
  return lax.while_loop(lambda carry: jnp.any(carry[0]), step,
                        (active, jnp.zeros_like(active, np.int32), state))[1]


def _reverse(body: _Body, coupled: bool, limit: int, elements: core.DimSize, count: Array,
             consts: Values, first: Values, cotangents: Values) -> Values:
  """The cotangents of the linear constants and of the first carry."""
  known, size = body.known, body.size
  residuals = len(known.outvars) - size
  # A residual that the state does not affect is computed where it is used, and not stored.
  stored = list(pe.partial_eval_jaxpr_nounits(
      known, [False] * len(consts) + [True] * size, False)[2][size:])
  needed = _needed_state(body, [False] * size, stored)
  first = util.partition_list(needed, first)[1]
  if not coupled:
    first = [batches.borrowing(count > 0, x, range(count.ndim)) for x in first]
    consts, first = util.split_list(
        batches.borrowing_later(jnp.any(count > 0), [*consts, *first]), [len(consts)])
  linear_types = body.linear.in_avals[residuals:]
  shared = len(linear_types) - len(cotangents)

  stored_types = util.partition_list(stored, known.out_avals[size:])[1]

  def retagged(kept: Values, mode: Literal["hide", "restore"]) -> Values:
    """Each device reads the store at its own step, which must not change a residual's type."""
    return [with_varying.retag(x, vma.of(count) - vma.of_type(aval), mode)
            for x, aval in zip(kept, stored_types)]

  def record(i: Array, state: Values) -> tuple[Values, Values]:
    after, kept = util.split_list(
        _part(known, needed + stored, *consts, *_spread(needed, state)), [len(state)])
    moves, otherwise = (i < count, state) if coupled else (i + 1 < count, first)
    return batches.where(moves, after, otherwise), retagged(kept, "restore")

  def pull_back(i: Array, kept: Values, totals: Values) -> Values:
    active, (sums, carried) = i < count, util.split_list(totals, [shared])
    constant = _part(known, [False] * size + [not x for x in stored], *consts, *[None] * size)
    zeros = list(map(jnp.zeros_like, carried))
    given = batches.where(active, carried, zeros) if coupled or count.shape else carried
    values = util.merge_lists(stored, constant, retagged(kept, "hide"))
    found = ad.backward_pass(body.linear, False, body.linear.consts,
                             [*values, *map(ad.UndefinedPrimal, linear_types)], given)
    terms, earlier = util.split_list(list(map(ad.instantiate_zeros, found[residuals:])), [shared])
    added = list(map(ad.add_tangents, sums, terms))
    if coupled:
      return [*added, *map(ad.add_tangents, earlier, batches.where(active, zeros, carried))]
    return [*batches.where(jnp.any(active), added, sums), *batches.where(active, earlier, carried)]

  steps = checkpoints.Steps(record, pull_back, stored_types)
  plan = checkpoints.plan(limit, elements, list(map(core.typeof, first)), stored_types)
  sums = [ad_util.zeros_like_aval(aval.to_ct_aval()) for aval in linear_types[:shared]]
  longest = batches.longest(count.max(initial=0) if count.shape else count)
  return checkpoints.reverse(steps, plan, longest, first, sums + cotangents)
