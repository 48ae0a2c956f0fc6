"""Screens a program cheaply, and runs it again with exact checks only if that fails.

  seen, outs = screen(args)
  error = cond(seen failed, exact_checks, no_error, args), or else seen

The screening decides which kinds of check have failed, since its run gives the results.
The second run may round differently, so it only makes such a report more precise.
A program that cannot be run twice gets exact checks at once. So does one that is run
op by op, where a branch would be compiled on every call; there each jit decides.
With `locate=False` there is no second run.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import callback, checkify, config, core, custom_derivatives, hijax, pjit, util
from jax._src.fork.base import jaxprs, vma
from jax._src.fork.checks import (
  arrays,
  errors,
  interpreter,
  nan_flow,
  packing,
  returned_nans,
  tracing,
)
from jax._src.fork.checks.context import Context, Mode, Result
from jax._src.fork.checks.errors import Enabled
from jax._src.interpreters import ad
from jax._src.interpreters import partial_eval as pe
from jax._src.lax import lax
from jax._src.lax.control_flow import conditionals


def _may_differ_next_time(eqn: core.JaxprEqn) -> bool:
  # A hijax primitive need not declare the effect of an io_callback inside it.
  return eqn.primitive in (callback.io_callback_p, callback.pure_callback_p, lax.rng_uniform_p)


def _can_replay(jaxpr: core.Jaxpr) -> bool:
  return (arrays.can_run_twice(jaxpr)
          and not any(map(_may_differ_next_time, jaxprs.equations(jaxpr))))


def _is_worth_screening(jaxpr: core.Jaxpr, enabled: Enabled) -> bool:
  return (checkify.NaNError in enabled and (tracing.Unlocated in enabled or _can_replay(jaxpr))
          and all(isinstance(aval, core.ShapedArray) for aval in jaxpr.in_avals)
          # An enclosing checkify would check the screening's own arithmetic.
          and tracing.checks.value != tracing.Checks.AUTOMATIC)


def _evaluate_whole(mode: Mode, enabled: Enabled, jaxpr: core.Jaxpr, args: Sequence[Any]
                    ) -> tuple[checkify.Error, list[Any], nan_flow.Summary]:
  """As `interpreter.evaluate`, for a jaxpr whose outputs are a program's results."""
  # XLA sees how an enclosing jit made the arguments, so any may be a mask.
  given = (nan_flow.Facts.NONE if Mode.DELEGATE in mode
           else nan_flow.Facts.MASK | nan_flow.Facts.ACCOUNTED)
  facts = [given if arrays.is_kind(x, np.inexact) else given & nan_flow.MASKS for x in args]
  error, outs, summary = interpreter.evaluate(mode, enabled, jaxpr, args, facts,
                                              (None,) * len(jaxpr.outvars))
  if checkify.NaNError in enabled:
    error, outs = returned_nans.check(error, jaxpr, args, outs, summary)
  # The caller has other arguments.
  facts = [known if nan_flow.Facts.CLEAN in known else known & ~nan_flow.Facts.CLEAN
           for known in summary.facts]
  return error, outs, nan_flow.Summary((0,) * len(args), tuple(facts), 0)


def _confirmed(exact: checkify.Error, seen: checkify.Error) -> checkify.Error:
  """`exact`, without the kinds of failure that only the second run had."""
  def kind(effect: Any) -> Any:
    category = effect.error_type
    return errors.OnDevices if isinstance(category, errors.OnDevices) else category

  def was_seen(effect: Any) -> Any:
    return errors.has_failed(errors.only(seen, lambda other: kind(other) == kind(effect)))

  confirmed = errors.adopt(exact._replace(_pred={
      effect: lax.bitwise_and(failed, was_seen(effect)) for effect, failed in exact._pred.items()}))
  if not (notes := list(filter(errors.is_note, exact._pred))):
    return confirmed
  # The notes are those of the first failure, and go with it.
  is_first = lax.eq(errors.first_code(exact), errors.first_code(confirmed))
  return confirmed._replace(_payload=confirmed._payload | {
      effect: [lax.select(is_first, x, lax.full_like(x, 0)) for x in exact._payload[effect]]
      for effect in notes})


def _screen_and_replay(jaxpr: core.Jaxpr, enabled: Enabled, args: Sequence[Any]
                       ) -> tuple[checkify.Error, list[Any], nan_flow.Summary]:
  seen, outs, summary = _evaluate_whole(Mode.SCREEN, enabled, jaxpr, args)
  if not seen._pred:
    return checkify.init_error, outs, summary
  if tracing.Unlocated in enabled:
    from jax._src.fork.checks import unlocated  # It needs all of checkify to be loaded.

    return unlocated.reworded(seen), outs, summary
  seen = errors.computed_once(seen)
  exact = interpreter.checked(jaxpr, Mode.REPEAT, enabled)
  failed = arrays.any_lane_p.bind(arrays.on_any_device(errors.has_failed(seen), jaxpr))
  type_ = errors.common_type([exact.error_type], vma.of(failed))
  branches = (lambda *args: packing.pack(type_, checkify.init_error),
              lambda *args: packing.pack(type_, exact(*args)[0]))
  leaves = conditionals.cond_p.bind(
      lax.convert_element_type(failed, np.int32), *map(lax.stop_gradient, args),
      branches=tuple(jaxprs.trace_like(jaxpr, branch) for branch in branches))
  ctx = Context(Mode.EXACT)
  ctx.advance(errors.count_codes(type_))
  error = _confirmed(packing.unpack(type_, leaves), seen)
  return errors.absorb(ctx, error, seen), outs, summary


@util.weakref_lru_cache
def checked_jit(jaxpr: core.Jaxpr, enabled: Enabled) -> interpreter.Checked:
  """The body of a jit that decides for itself."""
  return interpreter.stage(jaxpr, lambda args: _run(jaxpr, enabled, args))


def _is_staged() -> bool:
  traces = core.unsafe_get_trace_stack(core.trace_ctx.trace)
  return (any(isinstance(trace, pe.DynamicJaxprTrace) for trace in traces)
          and not config.eager_constant_folding.value)


def _is_replaced_by_its_rule(jaxpr: core.Jaxpr, args: Sequence[Any]) -> bool:
  """Whether the whole function has a custom derivative, and is being differentiated."""
  if len(jaxpr.eqns) != 1 or not any(
      isinstance(x, (ad.JVPTracer, ad.LinearizeTracer)) for x in args):
    return False
  eqn, = jaxpr.eqns
  return (eqn.primitive in (custom_derivatives.custom_jvp_call_p,
                            custom_derivatives.custom_vjp_call_p)
          or isinstance(eqn.params.get("_prim"), (hijax.CustomJVPTraced, hijax.CustomVJPTraced)))


def _run(jaxpr: core.Jaxpr, enabled: Enabled, args: Sequence[Any]
         ) -> tuple[checkify.Error, list[Any], nan_flow.Summary]:
  is_one_jit = [eqn.primitive for eqn in jaxpr.eqns] == [pjit.jit_p]
  if is_one_jit:
    return interpreter.evaluate(Mode.DELEGATE, enabled, jaxpr, args)
  if not _is_staged():
    return _evaluate_whole(Mode.DELEGATE, enabled, jaxpr, args)
  if _is_worth_screening(jaxpr, enabled):
    return _screen_and_replay(jaxpr, enabled, args)
  return _evaluate_whole(Mode.EXACT, enabled, jaxpr, args)


def checkify_jaxpr_flat(ctx: checkify.CheckifyContext, jaxpr: core.Jaxpr, consts: Sequence[Any],
                        enabled_errors: Enabled, err_tree: Any, *args: Any) -> Result:
  """The entry for `checkify.checkify`, and for other libraries' rules."""
  leaves, operands = util.split_list(args, [err_tree.num_leaves])
  jaxpr, operands = pe.separate_consts(jaxpr)[0], [*consts, *operands]
  enabled = frozenset(enabled_errors)
  if _is_replaced_by_its_rule(jaxpr, operands):
    # JAX promises that no checks are added then, since none of the function runs.
    enabled &= checkify.user_checks
  with config.auto_pcast(True):
    if isinstance(ctx, Context):
      inner, outs, _ = interpreter.evaluate(ctx.mode, enabled, jaxpr, operands)
    else:
      inner, outs, _ = _run(jaxpr, enabled, operands)
    error = errors.adopt(err_tree.unflatten(leaves))
    if not error._pred and not ctx.current_code:
      ctx.advance(errors.count_codes(inner))
      return inner, outs
    return errors.absorb(ctx, error, inner), outs
