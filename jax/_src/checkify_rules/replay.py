"""Screens a program cheaply, and runs it again with exact checks only if that fails.

  suspicious, outs = screen(args)
  error = cond(suspicious, exact_checks, no_error, args)

A screening may suspect too much but never too little, so the report is the exact one.
A program that cannot be run twice gets exact checks at once. So does one that is run
op by op, where a branch would be compiled on every call; there each jit decides.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import checkify, config, core, custom_derivatives, hijax, pjit, traceback_util, util
from jax._src.checkify_rules import errors, flow, interpreter, probes, tracing
from jax._src.checkify_rules.errors import Enabled
from jax._src.checkify_rules.interpreter import Mode
from jax._src.interpreters import ad, batching, mlir
from jax._src.interpreters import partial_eval as pe
from jax._src.lax import lax
from jax._src.lax.control_flow import conditionals
from jax._src.varying import casts

traceback_util.register_exclusion(__file__)

# Under vmap this is true in every lane if it is in one, so that the branch stays a branch.
any_lane_p = core.Primitive("any_lane")
any_lane_p.def_impl(lambda flag: flag)
any_lane_p.def_abstract_eval(lambda flag: flag)
mlir.register_lowering(any_lane_p, lambda ctx, flag: [flag])
batching.primitive_batchers[any_lane_p] = (
    lambda args, dims: (any_lane_p.bind(probes.any_of(*args)), None))


def _may_differ_next_time(eqn: core.JaxprEqn) -> bool:
  return eqn.primitive.name in ("pure_callback", "rng_uniform")


def _is_worth_screening(jaxpr: core.Jaxpr, enabled: Enabled) -> bool:
  return (checkify.NaNError in enabled and probes.is_repeatable(jaxpr)
          and not probes.has_equation(jaxpr, _may_differ_next_time)
          and all(isinstance(aval, core.ShapedArray) for aval in jaxpr.in_avals)
          # An enclosing checkify would check the screening's own arithmetic.
          and tracing.checks.value != tracing.Checks.AUTOMATIC)


def _screen_and_replay(jaxpr: core.Jaxpr, enabled: Enabled, args: Sequence[Any]
                       ) -> tuple[checkify.Error, list[Any], flow.Summary]:
  # XLA sees how an enclosing jit made the arguments.
  suspicion, outs, summary = interpreter.evaluate(Mode.SCREEN, enabled, jaxpr, args,
                                                  [flow.Facts.MASK] * len(args))
  summary = flow.Summary((0,) * len(args), summary.facts, 0)
  if not suspicion._pred:
    return checkify.init_error, outs, summary
  exact = interpreter.checked(jaxpr, Mode.REPEAT, enabled)
  failed = any_lane_p.bind(probes.on_any_device(errors.has_failed(suspicion), jaxpr))
  type_ = errors.common_type([exact.error_type], casts.of(failed))
  branches = (lambda *args: errors.leaves_as(type_, checkify.init_error),
              lambda *args: errors.leaves_as(type_, exact(*args)[0]))
  leaves = conditionals.cond_p.bind(
      lax.convert_element_type(failed, np.int32), *map(lax.stop_gradient, args),
      branches=tuple(probes.trace_like(jaxpr, branch) for branch in branches))
  # The second run may round differently, and must not overrule a `check` that failed.
  ctx = interpreter.Context(Mode.EXACT)
  ctx.advance(errors.count_codes(type_))
  error = errors.adopt(errors.from_leaves(type_, leaves))
  return errors.absorb(ctx, error, errors.reports(suspicion)), outs, summary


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
         ) -> tuple[checkify.Error, list[Any], flow.Summary]:
  is_one_jit = [eqn.primitive for eqn in jaxpr.eqns] == [pjit.jit_p]
  if is_one_jit or not _is_staged():
    return interpreter.evaluate(Mode.DELEGATE, enabled, jaxpr, args)
  if _is_worth_screening(jaxpr, enabled):
    return _screen_and_replay(jaxpr, enabled, args)
  return interpreter.evaluate(Mode.EXACT, enabled, jaxpr, args)


def checkify_jaxpr_flat(ctx: checkify.CheckifyContext, jaxpr: core.Jaxpr, consts: Sequence[Any],
                        enabled_errors: Enabled, err_tree: Any, *args: Any) -> interpreter.Result:
  """The entry for `checkify.checkify`, and for other libraries' rules."""
  leaves, operands = util.split_list(args, [err_tree.num_leaves])
  jaxpr, operands = pe.separate_consts(jaxpr)[0], [*consts, *operands]
  enabled = frozenset(enabled_errors)
  if _is_replaced_by_its_rule(jaxpr, operands):
    # JAX promises that no checks are added then, since none of the function runs.
    enabled &= checkify.user_checks
  with config.auto_pcast(True):
    if isinstance(ctx, interpreter.Context):
      inner, outs, _ = interpreter.evaluate(ctx.mode, enabled, jaxpr, operands)
    else:
      inner, outs, _ = _run(jaxpr, enabled, operands)
    error = errors.adopt(err_tree.unflatten(leaves))
    if not error._pred and not ctx.current_code:
      ctx.advance(errors.count_codes(inner))
      return inner, outs
    return errors.absorb(ctx, error, inner), outs
