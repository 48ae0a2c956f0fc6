"""Checks inside `jit`, `remat` and other calls; `check` itself; unknown primitives."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jax._src import (
  ad_checkpoint,
  checkify,
  compute_on,
  core,
  custom_derivatives,
  custom_partitioning,
  pjit,
  sharding_impls,
)
from jax._src.fork.base import jaxprs, structure
from jax._src.fork.base.hooks import Function
from jax._src.fork.checks import (
  arrays,
  errors,
  indexing,
  interpreter,
  nans,
  quiet_library,
  replay,
  tracing,
)
from jax._src.fork.checks.context import Context, Mode, Result
from jax._src.fork.checks.errors import Enabled
from jax._src.interpreters import partial_eval as pe
from jax._src.lax import lax
from jax._src.state import discharge


def _check_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *leaves: Any,
                err_tree: Any, debug: bool) -> Result:
  return errors.absorb(ctx, error, errors.restrict(err_tree.unflatten(leaves), enabled)), []

checkify.error_checks[checkify.check_p] = _check_rule


def _jit_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
              jaxpr: core.Jaxpr, **params: Any) -> Result:
  if interpreter.has_nothing_to_check(enabled, jaxpr):
    return error, pjit.jit_p.bind(*operands, jaxpr=jaxpr, **params)
  if Mode.DELEGATE not in ctx.mode and any(params["donated_invars"]):
    # A check may read the operand later. Inside another jit, donation has no effect anyway.
    params["donated_invars"] = (False,) * len(operands)
  checked = quiet_library.checked_call(ctx, enabled, jaxpr)
  if checked is None and Mode.DELEGATE in ctx.mode:
    checked = replay.checked_jit(jaxpr, enabled)
  elif checked is None:
    checked = interpreter.checked_call(ctx, enabled, jaxpr, operands)
  params["out_shardings"] += (sharding_impls.UNSPECIFIED,) * checked.num_leaves
  params["out_layouts"] += (None,) * checked.num_leaves
  return checked.finish(ctx, error, operands,
                        pjit.jit_p.bind(*operands, jaxpr=checked.jaxpr, **params))

checkify.error_checks[pjit.jit_p] = _jit_rule


def _compute_on_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                     jaxpr: core.Jaxpr, **params: Any) -> Result:
  """The checks run where the work does, which may be because it fits nowhere else."""
  checked = interpreter.checked_call(ctx, enabled, jaxpr, operands)
  params["out_memory_spaces"] += (core.MemorySpace.Device,) * checked.num_leaves
  return checked.finish(ctx, error, operands,
                        compute_on.compute_on_p.bind(*operands, jaxpr=checked.jaxpr, **params))

checkify.error_checks[compute_on.compute_on_p] = _compute_on_rule


def remat_parts(checked: interpreter.Checked, prevent_cse: Any
                ) -> tuple[core.Jaxpr, Sequence[Any], Any]:
  """remat takes the constants of its jaxpr as operands, and may have a flag for each."""
  jaxpr, consts = pe.separate_consts(checked.jaxpr)
  if isinstance(prevent_cse, tuple):
    prevent_cse = (False,) * len(consts) + prevent_cse
  return jaxpr, consts, prevent_cse


def _remat_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                jaxpr: core.Jaxpr, prevent_cse: Any, **params: Any) -> Result:
  checked = interpreter.checked_call(ctx, enabled, jaxpr, operands)
  jaxpr, consts, prevent_cse = remat_parts(checked, prevent_cse)
  return checked.finish(ctx, error, operands, ad_checkpoint.remat_p.bind(
      *consts, *operands, jaxpr=jaxpr, prevent_cse=prevent_cse, **params))

checkify.error_checks[ad_checkpoint.remat_p] = _remat_rule


def _inline_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                 **params: Any) -> Result:
  jaxpr, = structure.jaxprs_in(params)
  return interpreter.inline(ctx, error, enabled, jaxpr, operands)

for _primitive in (pe.eval_jaxpr_p, custom_derivatives.remat_opt_p):
  checkify.error_checks[_primitive] = _inline_rule


def _traced_as(implementation: Function, operands: Sequence[Any],
               params: dict[str, Any]) -> core.Jaxpr:
  """What a primitive with one jaxpr does, in ordinary operations."""
  jaxpr, = structure.jaxprs_in(params)
  return jaxprs.trace_like(jaxpr, functools.partial(implementation, **params),
                           list(map(core.typeof, operands)))


def _run_state_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                    **params: Any) -> Result:
  jaxpr = _traced_as(discharge.run_state_p.impl, operands, params)
  return interpreter.inline(ctx, error, enabled, jaxpr, operands)

checkify.error_checks[discharge.run_state_p] = _run_state_rule


def _call_rule(primitive: core.Primitive, call: structure.Call, ctx: Context,
               error: checkify.Error, enabled: Enabled, /, *operands: Any, **params: Any) -> Result:
  """A call may mean more than its jaxpr, and have no room for an error.

  So it stays as it is, and a copy is checked beside it. XLA merges most of the two.
  """
  if interpreter.has_nothing_to_check(enabled, call.jaxpr):
    return error, primitive.bind(*operands, **primitive.get_bind_params(params))
  inputs = call.inputs(operands)
  if not arrays.can_run_twice(call.jaxpr):
    return interpreter.inline(ctx, error, enabled, call.jaxpr, inputs)
  copy = interpreter.checked(call.jaxpr, ctx.mode | Mode.REPEAT, enabled)
  if copy.num_leaves:
    inner, _ = copy(*map(lax.stop_gradient, inputs))
    error = errors.absorb(ctx, error, inner, checkify.get_traceback())
  params |= call.with_jaxprs(interpreter.without_checks(call.jaxpr))
  return error, primitive.bind(*operands, **primitive.get_bind_params(params))

interpreter.default_rules[structure.Call] = _call_rule


def _kernel_rule(primitive: core.Primitive, ctx: Context, error: checkify.Error, enabled: Enabled,
                 /, *operands: Any, interpret: bool, **params: Any) -> Result:
  """Pallas's interpreter pads blocks with NaN, so only a kernel's own checks are read."""
  from jax._src.pallas import hlo_interpreter

  jaxpr = _traced_as(hlo_interpreter.pallas_call_hlo_interpret, operands, params)
  # Not `inline`, which would take the results for checked.
  inner, outs, _ = interpreter.evaluate(ctx.mode, checkify.user_checks.intersection(enabled), jaxpr,
                                        operands)
  error = errors.absorb(ctx, error, inner, checkify.get_traceback())
  return nans.check(ctx, error, enabled, primitive.name, outs, unless_in=operands), outs


def opaque_rule(primitive: core.Primitive, shape: structure.Shape | None, ctx: Context,
                error: checkify.Error, enabled: Enabled, /, *operands: Any,
                **params: Any) -> Result:
  """For a user's own primitive, a kernel or a callback. Only a `check` inside it is read."""
  if primitive.call_primitive and "call_jaxpr" in params:
    return checkify.default_checkify_rule(primitive, ctx, error, enabled, *operands, **params)
  bodies = structure.jaxprs_in(params)
  indexing.warn_if_unchecked(primitive, enabled, bodies)
  if tracing.is_kernel(primitive) and params["interpret"] is True and any(
      map(tracing.has_user_checks, bodies)):
    return _kernel_rule(primitive, ctx, error, enabled, *operands, **params)
  for key, value in params.items():
    if (isinstance(value, core.Jaxpr) and tracing.has_user_checks(value)
        and len(value.invars) == len(operands)
        and all(map(core.typecompat, value.in_avals, map(core.typeof, operands)))):
      return _call_rule(primitive, structure.call(key)(params), ctx, error, enabled, *operands,
                        **params)
  return nans.check_results(primitive, ctx, error, enabled, *operands, **params)

interpreter.default_rules[structure.Opaque] = opaque_rule

# What runs on a mesh is the partitioned function, which is not its jaxpr.
checkify.error_checks[custom_partitioning.custom_partitioning_p] = functools.partial(
    opaque_rule, custom_partitioning.custom_partitioning_p, None)
