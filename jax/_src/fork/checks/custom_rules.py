"""Checks inside a function that has its own derivative, which must survive them.

  jax.grad(lambda x: checkify.checkify(f)(x)[1])  # f calls a custom_vjp function.

The call returns its error as extra results. When it is differentiated later, its
results come from its own rule, unchecked, and its error from running the body beside
the rule. To check the rule itself, differentiate first: `checkify(grad(f))`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import (
  ad_checkpoint,
  ad_util,
  api_util,
  checkify,
  core,
  custom_derivatives,
  flattree,
  hijax,
  linear_util,
  tree_util,
  util,
)
from jax._src.fork.checks import arrays, calls, errors, interpreter, nans, tracing
from jax._src.fork.checks.errors import Enabled
from jax._src.fork.checks.interpreter import Context, Mode, Result
from jax._src.interpreters import ad
from jax._src.interpreters import partial_eval as pe
from jax._src.lax import lax
from jax._src.lax.control_flow import solves

Flat = Callable[..., Sequence[Any]]


class _Call:
  """A checked body, and what its derivative rule needs of it."""

  def __init__(self, ctx: Context, enabled: Enabled, body: core.Jaxpr, operands: Sequence[Any]):
    self.body = body
    self.checked = interpreter.checked_call(ctx, enabled, body, operands)
    # No `ctx` or operand is kept: the rule outlives this trace.
    self._repeat = functools.partial(
        interpreter.checked, body, ctx.mode | Mode.REPEAT, enabled,
        [ctx.flow.facts(x) for x in operands], (None,) * len(body.outvars))

  @property
  def changes_nothing(self) -> bool:
    return not self.checked.num_leaves and not tracing.has_user_checks(self.body)

  def error_leaves(self, args: Sequence[Any]) -> list[Any]:
    error = checkify.init_error
    if self.checked.num_leaves and arrays.is_repeatable(self.body):
      error, _ = self._repeat()(*map(lax.stop_gradient, args))
    return errors.leaves_as(self.checked.error_type, error)

  def run_rule(self, rule: Callable[..., Any], *args: Any) -> Any:
    """A rule mostly calls its function again, whose checks are accounted for and must go."""
    if not tracing.has_user_checks(self.body):
      return rule(*args)
    layout: list[Any] = []

    def nonzeros() -> list[Any]:
      leaves, tree = tree_util.tree_flatten(rule(*args), is_leaf=_is_zero)
      layout[:] = tree, [_is_zero(x) for x in leaves], [x for x in leaves if _is_zero(x)]
      return [x for x in leaves if not _is_zero(x)]

    jaxpr, consts = pe.separate_consts(arrays.trace_like(self.body, nonzeros, ()))
    _, outs, _ = interpreter.evaluate(Mode.EXACT, frozenset(), jaxpr, consts)
    tree, is_zero, zeros = layout
    return tree.unflatten(util.merge_lists(is_zero, outs, zeros))


def _is_zero(x: Any) -> bool:
  return isinstance(x, (ad_util.Zero, ad_util.SymbolicZero))


def _with_derivative_of(original: Flat, call: _Call, ctx: Context,
                        error: checkify.Error, operands: Sequence[Any]) -> Result:
  """Runs the checked body, and differentiates as `original` does."""
  checked = call.checked
  if call.changes_nothing:
    return checked.finish(ctx, error, operands, original(*operands))

  def original_jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> list[list[Any]]:
    xs = flattree.flatten(tuple(primals))
    ts = xs.update([ad_util.Zero(t.aval) if _is_zero(t) else t for t in tangents])
    return list(map(list, ad.jvp(original, xs, ts, instantiate=False)))

  def jvp(*args: Any) -> list[Any]:
    primals, tangents = util.split_list(args, [len(args) // 2])
    outs, dots = call.run_rule(original_jvp, primals, tangents)
    leaves = call.error_leaves(primals)
    return [*outs, *leaves, *(ad_util.SymbolicZero(t.aval) if _is_zero(t) else t
                              for t in (*dots, *map(ad_util.p2tz, leaves)))]

  subfuns = _wrapped(core.jaxpr_as_fun(checked.jaxpr), call), _wrapped(jvp, call)
  results = custom_derivatives.custom_jvp_call_p.bind(*operands, subfuns=subfuns,
                                                      symbolic_zeros=True)
  return checked.finish(ctx, error, operands, results)


def _wrapped(f: Flat, call: _Call) -> linear_util.WrappedFun:
  return linear_util.wrap_init(f, debug_info=call.body.debug_info.with_unknown_names())


def _binder(primitive: core.Primitive, params: dict[str, Any]) -> Flat:
  return lambda *args: primitive.bind(*args, **primitive.get_bind_params(params))


def _custom_jvp_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                     **params: Any) -> Result:
  call = _Call(ctx, enabled, params["call_jaxpr"], operands)
  original = _binder(custom_derivatives.custom_jvp_call_p, params)
  return _with_derivative_of(original, call, ctx, error, operands)

checkify.error_checks[custom_derivatives.custom_jvp_call_p] = _custom_jvp_rule


def _linear_solve_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                       const_lengths: Any, jaxprs: Any) -> Result:
  original = _binder(solves.linear_solve_p, {"const_lengths": const_lengths, "jaxprs": jaxprs})
  call = _Call(ctx, enabled, _solve_of_all_operands(jaxprs.solve, const_lengths, tuple(
      map(core.typeof, operands))), operands)
  return _with_derivative_of(original, call, ctx, error, operands)

checkify.error_checks[solves.linear_solve_p] = _linear_solve_rule


@util.weakref_lru_cache
def _solve_of_all_operands(solve: core.Jaxpr, const_lengths: Any, avals: Any) -> core.Jaxpr:
  def run(*args: Any) -> list[Any]:
    consts, b = solves._split_linear_solve_args(args, const_lengths)
    return core.jaxpr_as_fun(solve)(*consts.solve, *b)
  return arrays.trace_like(solve, run, avals)


def _hi_primitive_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                       _prim: Any) -> Result:
  primitive = hijax.call_hi_primitive_p
  if isinstance(_prim, ad_checkpoint.RematTraced):
    checked = interpreter.checked_call(ctx, enabled, _prim.jaxpr, operands)
    jaxpr, consts, prevent_cse = calls.remat_parts(checked, _prim.prevent_cse)
    remat = ad_checkpoint.RematTraced(jaxpr, _prim.policy, prevent_cse)
    return checked.finish(ctx, error, operands, remat(*consts, *operands))
  if not _prim.effects and (
      tracing.level(enabled) == tracing.Checks.USER or type(_prim).expand is hijax.HiPrim.expand
      or any(aval.is_high for aval in (*_prim.in_avals_flat, *_prim.out_avals_flat))):
    return nans.opaque_rule(primitive, ctx, error, enabled, *operands, _prim=_prim)

  def expand(*args: Any) -> list[Any]:
    return primitive.to_lojax(*args, _prim=_prim)

  with tracing.for_checks(enabled):
    body, _ = pe.trace_to_jaxpr_nocache(
        expand, flattree.flatten((tuple(map(core.typeof, operands)), {})),
        api_util.debug_info("checkify", _prim.expand, (), {}).with_unknown_names())
  return _with_derivative_of(_binder(primitive, {"_prim": _prim}),
                             _Call(ctx, enabled, body, operands), ctx, error, operands)

checkify.error_checks[hijax.call_hi_primitive_p] = _hi_primitive_rule


class _Backward:
  """A backward rule that ignores the cotangents of the call's error."""

  def __init__(self, call: _Call, bwd: linear_util.WrappedFun):
    self.call, self.bwd, self.kept = call, bwd, slice(-call.checked.num_leaves or None)

  def __call__(self, *args: Any) -> Any:
    return self.call.run_rule(self.bwd.call_wrapped, *args[self.kept])


class _AccumulatingBackward(_Backward, ad.CustomBwdWithAccums):
  def call_with_accums(self, res: Any, cts_out: Any, accums: Any) -> Any:
    rule: Any = self.bwd.f
    return rule.call_with_accums(res, cts_out[self.kept], accums)


def _backward(call: _Call, bwd: linear_util.WrappedFun) -> linear_util.WrappedFun:
  accumulates = not bwd.transforms and isinstance(bwd.f, ad.CustomBwdWithAccums)
  kind = _AccumulatingBackward if accumulates else _Backward
  return linear_util.wrap_init(kind(call, bwd), debug_info=bwd.debug_info)


def _custom_vjp_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                     **params: Any) -> Result:
  # This stays a custom_vjp, because the jvp of one cannot be batched.
  primitive = custom_derivatives.custom_vjp_call_p
  call = _Call(ctx, enabled, params["call_jaxpr"], operands)
  checked, params = call.checked, primitive.get_bind_params(params)
  if call.changes_nothing:
    return checked.finish(ctx, error, operands, primitive.bind(*operands, **params))
  (_, fwd, bwd), out_trees = params["subfuns"], params["out_trees"]

  def new_fwd(*args: Any) -> list[Any]:
    return [*call.run_rule(fwd.call_wrapped, *args), *call.error_leaves(args[::2])]

  def new_out_trees() -> tuple[Any, ...]:
    out_tree, *others = out_trees()
    leaves = tree_util.tree_structure([0] * checked.num_leaves)
    return tree_util.treedef_tuple([out_tree, leaves]), *others

  subfuns = (_wrapped(core.jaxpr_as_fun(checked.jaxpr), call), _wrapped(new_fwd, call),
             _backward(call, bwd))
  return checked.finish(ctx, error, operands, primitive.bind(
      *operands, **dict(params, subfuns=subfuns, out_trees=new_out_trees)))

checkify.error_checks[custom_derivatives.custom_vjp_call_p] = _custom_vjp_rule
