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
from jax._src.fork.base import jaxprs, structure
from jax._src.fork.checks import arrays, calls, errors, interpreter, tracing
from jax._src.fork.checks.context import Context, Mode, Result
from jax._src.fork.checks.errors import Enabled
from jax._src.interpreters import ad
from jax._src.interpreters import partial_eval as pe
from jax._src.lax import lax
from jax._src.lax.control_flow import solves

Flat = Callable[..., Sequence[Any]]


class _CheckedCall:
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
    if self.checked.num_leaves and arrays.can_run_twice(self.body):
      error, _ = self._repeat()(*map(lax.stop_gradient, args))
    return tree_util.tree_leaves(errors.widened(self.checked.error_type, error))

  def run_rule(self, rule: Callable[..., Any], *args: Any) -> Any:
    """A rule mostly calls its function again, whose checks are accounted for and must go."""
    if not tracing.has_user_checks(self.body):
      return rule(*args)
    layout: list[Any] = []

    def nonzeros() -> list[Any]:
      leaves, tree = tree_util.tree_flatten(rule(*args), is_leaf=_is_zero)
      layout[:] = tree, [_is_zero(x) for x in leaves], [x for x in leaves if _is_zero(x)]
      return [x for x in leaves if not _is_zero(x)]

    jaxpr, consts = pe.separate_consts(jaxprs.trace_like(self.body, nonzeros, ()))
    _, outs, _ = interpreter.evaluate(Mode.EXACT, frozenset(), jaxpr, consts)
    tree, is_zero, zeros = layout
    return tree.unflatten(util.merge_lists(is_zero, outs, zeros))


def _is_zero(x: Any) -> bool:
  return isinstance(x, (ad_util.Zero, ad_util.SymbolicZero))


def _with_derivative_of(original: Flat, call: _CheckedCall, ctx: Context,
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


def _wrapped(f: Flat, call: _CheckedCall) -> linear_util.WrappedFun:
  return linear_util.wrap_init(f, debug_info=call.body.debug_info.with_unknown_names())


def _body_of(primitive: core.Primitive, params: dict[str, Any],
             operands: Sequence[Any]) -> core.Jaxpr:
  """The jaxpr of a call, as one that takes all the operands."""
  call = structure.of(primitive, params)
  assert isinstance(call, structure.Call)
  used = tuple(call.inputs(range(len(operands))))
  if len(used) == len(operands):
    return call.jaxpr
  return _ignoring_the_rest(call.jaxpr, used, tuple(map(core.typeof, operands)))


@util.weakref_lru_cache
def _ignoring_the_rest(jaxpr: core.Jaxpr, used: Sequence[int], avals: Sequence[Any]) -> core.Jaxpr:
  run = lambda *args: core.jaxpr_as_fun(jaxpr)(*(args[i] for i in used))
  return jaxprs.trace_like(jaxpr, run, avals)


def _own_jvp_rule(primitive: core.Primitive, ctx: Context, error: checkify.Error, enabled: Enabled,
                  /, *operands: Any, **params: Any) -> Result:
  call = _CheckedCall(ctx, enabled, _body_of(primitive, params, operands), operands)
  original = functools.partial(jaxprs.bind, primitive, params)
  return _with_derivative_of(original, call, ctx, error, operands)

for _primitive in (custom_derivatives.custom_jvp_call_p, solves.linear_solve_p):
  checkify.error_checks[_primitive] = functools.partial(_own_jvp_rule, _primitive)


def _hi_primitive_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                       _prim: Any) -> Result:
  primitive = hijax.call_hi_primitive_p
  if isinstance(_prim, ad_checkpoint.RematTraced):
    checked = interpreter.checked_call(ctx, enabled, _prim.jaxpr, operands)
    jaxpr, consts, prevent_cse = calls.remat_parts(checked, _prim.prevent_cse)
    remat = ad_checkpoint.RematTraced(jaxpr, _prim.policy, prevent_cse)
    return checked.finish(ctx, error, operands, remat(*consts, *operands))
  shape = structure.of_hi_primitive({"_prim": _prim})
  if not _prim.effects and (
      interpreter.has_nothing_to_check(enabled, *shape.jaxprs)
      or type(_prim).expand is hijax.HiPrim.expand
      or any(aval.is_high for aval in (*_prim.in_avals_flat, *_prim.out_avals_flat))):
    return calls.opaque_rule(primitive, shape, ctx, error, enabled, *operands, _prim=_prim)

  def expand(*args: Any) -> list[Any]:
    return primitive.to_lojax(*args, _prim=_prim)

  with tracing.for_checks(enabled):
    body, _ = pe.trace_to_jaxpr_nocache(
        expand, flattree.flatten((tuple(map(core.typeof, operands)), {})),
        api_util.debug_info("checkify", _prim.expand, (), {}).with_unknown_names())
  if isinstance(shape, structure.Mapped):  # It works in refs, which a custom_jvp cannot hold.
    return interpreter.inline(ctx, error, enabled, body, operands)
  return _with_derivative_of(functools.partial(primitive.bind, _prim=_prim),
                             _CheckedCall(ctx, enabled, body, operands), ctx, error, operands)

checkify.error_checks[hijax.call_hi_primitive_p] = _hi_primitive_rule


class _Backward:
  """A backward rule that ignores the cotangents of the call's error."""

  def __init__(self, call: _CheckedCall, bwd: linear_util.WrappedFun):
    self.call, self.bwd, self.kept = call, bwd, slice(-call.checked.num_leaves or None)

  def __call__(self, *args: Any) -> Any:
    return self.call.run_rule(self.bwd.call_wrapped, *args[self.kept])


class _AccumulatingBackward(_Backward, ad.CustomBwdWithAccums):
  def call_with_accums(self, res: Any, cts_out: Any, accums: Any) -> Any:
    rule: Any = self.bwd.f
    return rule.call_with_accums(res, cts_out[self.kept], accums)


def _backward(call: _CheckedCall, bwd: linear_util.WrappedFun) -> linear_util.WrappedFun:
  accumulates = not bwd.transforms and isinstance(bwd.f, ad.CustomBwdWithAccums)
  kind = _AccumulatingBackward if accumulates else _Backward
  return linear_util.wrap_init(kind(call, bwd), debug_info=bwd.debug_info)


def _custom_vjp_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                     **params: Any) -> Result:
  # This stays a custom_vjp, because the jvp of one cannot be batched.
  primitive = custom_derivatives.custom_vjp_call_p
  call = _CheckedCall(ctx, enabled, _body_of(primitive, params, operands), operands)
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
