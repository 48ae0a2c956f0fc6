"""Checks inside `cond`, `scan` and `while_loop`.

Each branch or step starts from an empty error. A loop carries the error of the first
step that failed, and runs on to its end, so that its results do not change.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import checkify, core, flattree, util
from jax._src.fork.base import jaxprs, structure, vma
from jax._src.fork.checks import arrays, devices, errors, interpreter, nan_flow, packing, steps
from jax._src.fork.checks.context import Context, Result
from jax._src.fork.checks.errors import Enabled
from jax._src.lax import lax
from jax._src.lax.control_flow import conditionals, loops

_MOST_EXACT_ATTEMPTS = 3


def _branches_rule(primitive: core.Primitive, shape: structure.Branches, ctx: Context,
                   error: checkify.Error, enabled: Enabled, index: Any, /, *operands: Any,
                   **params: Any) -> Result:
  if interpreter.has_nothing_to_check(enabled, *shape.jaxprs):
    return error, jaxprs.bind(primitive, params, index, *operands)
  checked = [interpreter.checked_call(ctx, enabled, branch, operands) for branch in shape.jaxprs]
  # The branches share slots, and each gets its own range of codes.
  offsets = np.cumsum([0, *(errors.count_codes(each.error_type) for each in checked)]).tolist()
  type_ = errors.common_type([each.error_type for each in checked], vma.of(index))._replace(
      _metadata={code + offset: tree for each, offset in zip(checked, offsets)
                 for code, tree in each.error_type._metadata.items()})

  def run(branch: interpreter.Checked, offset: int, *args: Any) -> list[Any]:
    inner, outs = branch(*args)
    codes = {effect: lax.add(code, np.int32(offset)) for effect, code in inner._code.items()}
    return [*outs, *packing.pack(type_, inner._replace(_code=codes))]

  new_branches = tuple(jaxprs.trace_like(each.jaxpr, functools.partial(run, each, offset))
                       for each, offset in zip(checked, offsets))
  summaries = [each.summary for each in checked]
  summary = nan_flow.Summary(
      tuple(functools.reduce(operator.and_, each) for each in zip(*(s.fates for s in summaries))),
      tuple(map(nan_flow.common, zip(*(s.facts for s in summaries)))),
      functools.reduce(operator.or_, (s.untested for s in summaries)))
  outs, packed = util.split_list(
      jaxprs.bind(primitive, params, index, *operands, **shape.with_jaxprs(*new_branches)),
      [len(summary.facts)])

  def was_computed(position: int) -> Any:
    return arrays.either(lax.eq(index, arrays.scalar(index, i)) for i, each in enumerate(summaries)
                         if each.untested & nan_flow.output_bit(position))

  ctx.flow.follow(summary, operands, outs, was_computed)
  return errors.absorb(ctx, error, packing.unpack(type_, packed), checkify.get_traceback()), outs

interpreter.default_rules[structure.Branches] = _branches_rule


def _loop_rule(primitive: core.Primitive, loop: structure.Loop, ctx: Context,
               error: checkify.Error, enabled: Enabled, /, *operands: Any, **params: Any) -> Result:
  """Any loop becomes a scan or a while_loop, whose carry has room for the error."""
  if interpreter.has_nothing_to_check(enabled, *loop.jaxprs):
    return error, jaxprs.bind(primitive, params, *operands)
  return (_as_while if loop.test else _as_scan)(loop, ctx, error, enabled, operands)

interpreter.default_rules[structure.Loop] = _loop_rule

# A primitive's own rule comes before the default for its shape, so stock's must go.
for _primitive in (conditionals.cond_p, loops.scan_p, loops.while_p):
  del checkify.error_checks[_primitive]


def _checked_step(ctx: Context, enabled: Enabled, step: core.Jaxpr, operands: Sequence[Any],
                  carry: range) -> interpreter.Checked:
  """`carry` holds the positions of the inputs that the step's first outputs feed."""
  facts = list(map(ctx.flow.facts, operands))
  feeds = (*carry, *[None] * (len(step.outvars) - len(carry)))
  # What holds at every step. XLA can unroll a loop, and then sees a mask of an earlier one.
  lasting = nan_flow.MASKS | nan_flow.Facts.CLEAN
  carried = [facts[i] & lasting for i in carry]
  for attempt in itertools.count(1):
    facts[carry.start:carry.stop] = carried
    checked = interpreter.checked(step, ctx.mode, enabled, facts, feeds)
    after = [nan_flow.common(pair) & lasting for pair in zip(carried, checked.summary.facts)]
    if after == carried:
      break
    carried = after if attempt < _MOST_EXACT_ATTEMPTS else _widened(carried, after)
  out_facts = [known if feed is None else nan_flow.common([known, ctx.flow.facts(operands[feed])])
               for known, feed in zip(checked.summary.facts, feeds)]
  return dataclasses.replace(checked, summary=dataclasses.replace(checked.summary,
                                                                  facts=tuple(out_facts)))


def _widened(before: Sequence[nan_flow.Facts], after: Sequence[nan_flow.Facts]
             ) -> list[nan_flow.Facts]:
  """What has just happened to one carry is assumed of all.

  In a shift register it would reach one more in each round, and each round traces the step.
  """
  facts, pairs = nan_flow.Facts, list(zip(before, after))
  gained = functools.reduce(operator.or_, (new & ~old & nan_flow.MASKS for old, new in pairs))
  kept = facts.CLEAN
  for fact, rest in ((facts.CLEAN, facts.ACCOUNTED), (facts.ACCOUNTED, facts.NONE)):
    if any(fact in old and fact not in new for old, new in pairs):
      kept = rest
  return [(known & (kept | nan_flow.MASKS)) | gained for known in after]


class _CarriedError:
  """What a loop carries beside its own state: its packed error, then perhaps a count of steps."""

  def __init__(self, ctx: Context, loop: structure.Loop, step: interpreter.Checked, axes: vma.Axes):
    self._loop, self._type = loop, errors.common_type([step.error_type], axes)
    self._first_of = packing.first_of_each if ctx.screening else packing.first_of
    self._is_named = steps.is_callers_loop(checkify.get_traceback())
    self.avals = packing.avals(self._type)
    self._count_at = len(self.avals)
    codes = list(errors.reports(self._type)._code.values())
    if codes and not ctx.screening and (self._is_named or devices.are_several()):
      self.avals.append(codes[0])  # The count is an int32 too, and varies as they do.

  def start(self) -> list[Any]:
    return [*packing.pack(self._type, checkify.init_error),
            *map(arrays.zeros, self.avals[self._count_at:])]

  def after_step(self, carried: Sequence[Any], step_error: checkify.Error) -> list[Any]:
    packed, count = util.split_list(carried, [self._count_at])
    old = packing.unpack(self._type, packed)
    count = [lax.select(errors.has_failed(old), n, lax.add(n, np.int32(1))) for n in count]
    return [*self._first_of(self._type, old, step_error), *count]

  def error(self, carried: Sequence[Any]) -> checkify.Error:
    packed, count = util.split_list(carried, [self._count_at])
    error = packing.unpack(self._type, packed)
    if not count:
      return error
    begun, = count
    order = [begun, errors.first_code(error)] if devices.are_several() else []
    return errors.note_loop(error, errors.LoopNote(self._label(begun), *order))

  def _label(self, begun: Any) -> Any:
    """A step of a scan is named by its place in the xs."""
    if not self._is_named:
      return lax.full_like(begun, 0)
    if not self._loop.reverse:
      return begun
    end = core.dimension_as_value(self._loop.length + 1)
    return lax.sub(lax.convert_element_type(end, np.int32), begun)


def _as_scan(loop: structure.Loop, ctx: Context, error: checkify.Error, enabled: Enabled,
             operands: Sequence[Any]) -> Result:
  jaxpr, length = loop.body, loop.length
  _, consts, carry, xs = loop.split(operands)
  start, stop = len(consts), len(consts) + len(carry)
  checked = _checked_step(ctx, enabled, jaxpr, operands, range(start, stop))
  carried = _CarriedError(ctx, loop, checked, vma.NO_AXES)
  avals = carried.avals

  def step(*args: Any) -> list[Any]:
    consts, earlier, rest = util.split_list(args, [start, len(avals)])
    inner, outs = checked(*consts, *rest)
    return [*carried.after_step(earlier, inner), *outs]

  groups = lambda *sizes: flattree.pack(tuple(map(flattree.nones, sizes)))
  num_carry = len(avals) + len(carry)
  results = loops.scan_p.bind(
      *consts, *carried.start(), *carry, *xs,
      jaxpr=jaxprs.trace_like(jaxpr, step, [*jaxpr.in_avals[:start], *avals,
                                            *jaxpr.in_avals[start:]]),
      ft_in=groups(len(consts), num_carry, len(xs)),
      ft_out=groups(num_carry, len(jaxpr.outvars) - len(carry)),
      length=length, reverse=loop.reverse, unroll=loop.unroll)
  leaves, outs = util.split_list(results, [len(avals)])

  # A NaN that only reaches a carry may be gone one step later.
  lasting = ~sum(map(nan_flow.output_bit, range(len(carry))))
  if not (core.is_constant_dim(length) and length > 0):
    lasting = 0
  summary = dataclasses.replace(checked.summary,
                                fates=tuple(fate & lasting for fate in checked.summary.fates))
  ctx.flow.follow(summary, operands, outs,
                  was_computed=lambda _: lax.asarray(core.dimension_as_value(length)) > 0)
  return errors.absorb(ctx, error, carried.error(leaves), checkify.get_traceback()), outs


@util.weakref_lru_cache
def _body_then_test(body: core.Jaxpr, test: core.Jaxpr, num_test_consts: int) -> core.Jaxpr:
  def step(*args: Any) -> list[Any]:
    carry = core.jaxpr_as_fun(body)(*args[num_test_consts:])
    return [*carry, *core.jaxpr_as_fun(test)(*args[:num_test_consts], *carry)]
  return jaxprs.trace_like(body, step, [*test.in_avals[:num_test_consts], *body.in_avals])


def _as_while(loop: structure.Loop, ctx: Context, error: checkify.Error, enabled: Enabled,
              operands: Sequence[Any]) -> Result:
  body, test = loop.jaxprs
  if test.out_avals[0].shape:
    raise ValueError(
        "checkify cannot tell which lanes of this batched while_loop are idle, because it was "
        "traced before checkify was entered. Call the vmapped function itself under checkify, "
        "and not a jaxpr made from it, or use vmap-of-checkify-of-while.")

  # A test cannot return an error, so it moves to the end of the body and its result is carried.
  test_consts, body_consts, carry, _ = loop.split(operands)
  consts = test_consts + body_consts
  error, (proceed,) = interpreter.inline(ctx, error, enabled, test, test_consts + carry)
  step = _body_then_test(body, test, len(test_consts))
  checked = _checked_step(ctx, enabled, step, operands, range(len(consts), len(operands)))
  axes = vma.of_type(test.out_avals[0])
  carried = _CarriedError(ctx, loop, checked, axes)
  state = [*step.out_avals, *carried.avals]

  def new_body(*args: Any) -> list[Any]:
    inner, outs = checked(*args[:len(operands)])
    earlier = args[len(operands) + 1:]
    return [*outs, *carried.after_step(earlier, inner)]

  state[:len(carry)] = body.in_avals[len(body_consts):]
  results = loops.while_p.bind(
      *operands, vma.vary(proceed, axes), *carried.start(),
      cond_nconsts=0, cond_jaxpr=jaxprs.trace_like(test, lambda *args: [args[len(carry)]], state),
      body_nconsts=len(consts),
      body_jaxpr=jaxprs.trace_like(body, new_body, [*step.in_avals[:len(consts)], *state]))

  # A carry's NaN is tested if a step runs, and is in the result if none does.
  fates = [0] * len(consts) + [nan_flow.output_bit(i) if fate & nan_flow.TESTED else 0
                               for i, fate in enumerate(checked.summary.fates[len(consts):])]
  summary = dataclasses.replace(checked.summary, fates=tuple(fates))
  outs, leaves = util.split_list(results, [len(step.outvars)])
  ctx.flow.follow(summary, operands, outs, was_computed=lambda _: proceed)
  return errors.absorb(ctx, error, carried.error(leaves), checkify.get_traceback()), outs[:-1]
