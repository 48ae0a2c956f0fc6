"""Checks inside `jit`, `remat` and other calls; `check` itself; unknown primitives."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jax._src import (
  ad_checkpoint,
  callback,
  checkify,
  core,
  custom_batching,
  custom_derivatives,
  ffi,
  pjit,
  sharding_impls,
  xla_metadata,
)
from jax._src.export import _export
from jax._src.fork.base import structure
from jax._src.fork.checks import arrays, errors, interpreter, nans, quiet_library, replay, tracing
from jax._src.fork.checks.errors import Enabled
from jax._src.fork.checks.interpreter import Context, Mode, Result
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


def _inline_rule(name: str, ctx: Context, error: checkify.Error, enabled: Enabled, /,
                 *operands: Any, **params: Any) -> Result:
  return interpreter.inline(ctx, error, enabled, params[name], operands)

for _primitive in (pe.eval_jaxpr_p, custom_derivatives.remat_opt_p):
  checkify.error_checks[_primitive] = functools.partial(
      _inline_rule, structure.PARAMETERS[_primitive.name])


def _run_state_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                    **params: Any) -> Result:
  run = functools.partial(discharge.run_state_p.impl, **params)
  jaxpr = arrays.trace_like(params["jaxpr"], run, list(map(core.typeof, operands)))
  return interpreter.inline(ctx, error, enabled, jaxpr, operands)

checkify.error_checks[discharge.run_state_p] = _run_state_rule


def _beside_rule(primitive: core.Primitive, name: str, ctx: Context, error: checkify.Error,
                 enabled: Enabled, /, *operands: Any, **params: Any) -> Result:
  """For a call that means more than its jaxpr `name`, and has no room for an error.

  It stays as it is, and a copy is checked beside it. XLA merges most of the two.
  """
  jaxpr = params[name]
  if not arrays.is_repeatable(jaxpr):
    return interpreter.inline(ctx, error, enabled, jaxpr, operands)
  copy = interpreter.checked(jaxpr, ctx.mode | Mode.REPEAT, enabled)
  if copy.num_leaves:
    inner, _ = copy(*map(lax.stop_gradient, operands))
    error = errors.absorb(ctx, error, inner, checkify.get_traceback())
  params[name] = interpreter.without_checks(jaxpr)
  return error, primitive.bind(*operands, **primitive.get_bind_params(params))

for _primitive in (custom_batching.custom_vmap_p, lax.composite_p, custom_derivatives.linear_call_p,
                   xla_metadata.xla_metadata_call_p):
  checkify.error_checks[_primitive] = functools.partial(
      _beside_rule, _primitive, structure.PARAMETERS[_primitive.name])


def _kernel_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                 interpret: bool, **params: Any) -> Result:
  """Pallas's interpreter pads blocks with NaN, so only a kernel's own checks are read."""
  from jax._src.pallas import hlo_interpreter

  run = functools.partial(hlo_interpreter.pallas_call_hlo_interpret, **params)
  jaxpr = arrays.trace_like(params["jaxpr"], run, list(map(core.typeof, operands)))
  # Not `inline`, which would take the results for checked.
  inner, outs, _ = interpreter.evaluate(ctx.mode, checkify.user_checks.intersection(enabled), jaxpr,
                                        operands)
  error = errors.absorb(ctx, error, inner, checkify.get_traceback())
  return nans.check(ctx, error, enabled, "pallas_call", outs, unless_in=operands), outs


def unknown_rule(primitive: core.Primitive, ctx: Context, error: checkify.Error, enabled: Enabled,
                 /, *operands: Any, **params: Any) -> Result:
  """The rule of a primitive that has none: a user's own, a kernel, a callback."""
  if primitive.call_primitive and "call_jaxpr" in params:
    return checkify.default_checkify_rule(primitive, ctx, error, enabled, *operands, **params)
  if tracing.is_interpreted_kernel(primitive, params) and tracing.has_user_checks(params["jaxpr"]):
    return _kernel_rule(ctx, error, enabled, *operands, **params)
  for name, value in params.items():
    if (isinstance(value, core.Jaxpr) and tracing.has_user_checks(value)
        and len(value.invars) == len(operands)
        and all(map(core.typecompat, value.in_avals, map(core.typeof, operands)))):
      return _beside_rule(primitive, name, ctx, error, enabled, *operands, **params)
  return nans.opaque_rule(primitive, ctx, error, enabled, *operands, **params)

for _primitive in (callback.pure_callback_p, callback.io_callback_p, ffi.ffi_call_p,
                   _export.call_exported_p):
  checkify.error_checks[_primitive] = functools.partial(unknown_rule, _primitive)
