"""Gives tangents and cotangents the type of their primal.

One that varies less is cast. A cotangent that varies more is summed, which is the
transpose of the cast that the primal met. A tangent that varies more is pushed
through the linear map on each device.

  jax.vjp(jnp.sin, varying_x)[1](jnp.ones(4))
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import ad_util, config, core, dtypes, traceback_util, tree_util
from jax._src import flattree as ft
from jax._src import linear_util as lu
from jax._src.interpreters import partial_eval as pe
from jax._src.varying import analysis, casts, erasure, fallback, retype
from jax._src.varying.casts import Axes

traceback_util.register_exclusion(__file__)

Function = Callable[..., Any]


def _is_array(x: Any) -> bool:
  """False for symbolic zeros, float0, and the malformed, which stock reports."""
  return (core.valid_jaxtype(x) and isinstance(aval := core.typeof(x), core.ShapedArray)
          and not isinstance(x, ad_util.SymbolicZero) and aval.dtype != dtypes.float0)


def _tangent(t: Any, axes: Axes) -> Any:
  if isinstance(t, ad_util.SymbolicZero):
    return ad_util.SymbolicZero(casts.vary_type(t.aval, axes))
  return casts.vary(t, axes) if _is_array(t) else t


def _cotangent(ct: Any, aval: Any) -> Any:
  from jax._src.lax import parallel  # Not importable yet when derivatives are defined.

  if not isinstance(aval, core.ShapedArray) or aval.mat.unreduced or aval.mat.reduced:
    return ct
  if _is_array(ct) and (extra := casts.of(ct) - aval.mat.varying):
    ct = casts.as_cotangent_sum(parallel.psum)(ct, casts.ordered(extra))
  return _tangent(ct, aval.mat.varying)


def _cotangents(tree: Any, avals: Sequence[Any]) -> Any:
  cts, structure = tree_util.tree_flatten(tree, is_leaf=lambda x: isinstance(x, ad_util.Zero))
  if len(cts) != len(avals):
    return tree
  return tree_util.tree_unflatten(structure, list(map(_cotangent, cts, avals)))


def _push(linear: Function, avals: Sequence[Any], tangents: Any) -> Any:
  """`linear(tangents)`, where `avals` are the types of the primals."""
  leaves, tree = tree_util.tree_flatten(tangents)
  if len(leaves) != len(avals):
    return linear(tangents)
  leaves = [_tangent(t, casts.of_type(aval)) for t, aval in zip(leaves, avals)]
  if all(casts.of(t) <= casts.of_type(aval) for t, aval in zip(leaves, avals)):
    return linear(tree_util.tree_unflatten(tree, leaves))
  expected = [core.typeof(t).update(manual_axis_type=aval.mat) if casts.of(t) else core.typeof(t)
              for t, aval in zip(leaves, avals)]
  return retype.call(lambda *ts: linear(tree_util.tree_unflatten(tree, ts)), expected, *leaves)


def conforming_jvp(stock: Function) -> Function:
  @functools.wraps(stock)
  def _jvp(fun: Function, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    if casts.automatic():
      xs, ts = tree_util.tree_leaves(primals), tree_util.tree_leaves(tangents)
      if (any(casts.of(x) != casts.of(t) and _is_array(t) for x, t in zip(xs, ts))
          and fallback.use_sound_type("jvp")):
        return _push(lambda ts: stock(fun, primals, ts, has_aux), list(map(core.typeof, xs)),
                     tangents)
    return stock(fun, primals, tangents, has_aux)
  return _jvp


def conforming_linearized(stock: Function) -> Function:
  @functools.wraps(stock)
  def _lift_linearized(jaxpr: core.Jaxpr, in_avals: ft.FlatTree, out_avals: ft.FlatTree,
                       out_zeros: Any, consts: Any, residuals: Any, *tangents: Any) -> Any:
    linear = lambda ts: stock(jaxpr, in_avals, out_avals, out_zeros, consts, residuals, *ts)
    return _push(linear, list(in_avals), tangents) if casts.automatic() else linear(tangents)
  return _lift_linearized


def conforming_pullback(stock: Function) -> Function:
  @functools.wraps(stock)
  def _vjp3_bwd(in_tree: Any, out_tree: Any, out_zeros: Any, jaxpr: core.Jaxpr,
                out_avals: Sequence[Any], want_logs: bool, residuals: Any, structured: Any,
                accumulators: Any, out_ct: Any) -> Any:
    if casts.automatic():
      out_ct = _cotangents(out_ct, out_avals)
    return stock(in_tree, out_tree, out_zeros, jaxpr, out_avals, want_logs, residuals,
                 structured, accumulators, out_ct)
  return _vjp3_bwd


def conforming_transpose(stock: Function) -> Function:
  @functools.wraps(stock)
  def _linear_transpose(fun: Function, *primals: Any, **kwargs: Any) -> Function:
    if not casts.automatic():
      return stock(fun, *primals, **kwargs)
    avals: list[Any] = []

    @functools.wraps(fun)
    def recorded(*args: Any) -> Any:
      out = fun(*args)
      leaves = tree_util.tree_leaves(out, is_leaf=lambda x: isinstance(x, ad_util.Zero))
      avals[:] = [core.typeof(y) if _is_array(y) else None for y in leaves]
      return out

    def transposed(stock_transposed: Function, out_cotangent: Any) -> Any:
      return stock_transposed(_cotangents(out_cotangent, avals))

    return tree_util.Partial(transposed, stock(recorded, *primals, **kwargs))
  return _linear_transpose


def conforming_custom_jvp(stock: Function) -> Function:
  @functools.wraps(stock)
  def _flatten_jvp(rule: lu.WrappedFun, *args: Any) -> Any:
    return stock(_conform_jvp_rule(rule) if casts.automatic() else rule, *args)
  return _flatten_jvp


@lu.transformation2
def _conform_jvp_rule(rule: Function, *args: Any) -> Any:
  pair = rule(*args)
  if not (isinstance(pair, (list, tuple)) and len(pair) == 2):
    return pair
  primals, (tangents, tree) = tree_util.tree_leaves(pair[0]), tree_util.tree_flatten(pair[1])
  if len(primals) != len(tangents):
    return pair
  return pair[0], tree_util.tree_unflatten(
      tree, [_tangent(t, casts.of(x)) for x, t in zip(primals, tangents)])


def conforming_custom_vjp(stock: Function) -> Function:
  @functools.wraps(stock)
  def _flatten_bwd(rule: lu.WrappedFun, in_tree: Any, in_avals: Sequence[Any], out_trees: Any,
                   primal: Function, symbolic_zeros: bool, with_logs: bool) -> lu.WrappedFun:
    options = out_trees, primal, symbolic_zeros, with_logs
    if not casts.automatic():
      return stock(rule, in_tree, in_avals, *options)

    def bwd(*args: Any) -> Any:
      gained = retype.bwd_gained_axes.get()
      token = retype.bwd_gained_axes.set(casts.NO_AXES)  # It is not for rules inside this one.
      try:
        conformed = _conform_bwd_rule(rule, in_tree, tuple(in_avals), gained, with_logs)
        avals = tuple(casts.vary_type(aval, gained) for aval in in_avals)
        return stock(conformed, in_tree, avals, *options).call_wrapped(*args)
      finally:
        retype.bwd_gained_axes.reset(token)
    return lu.wrap_init(bwd, debug_info=rule.debug_info)
  return _flatten_bwd


@lu.transformation2
def _conform_bwd_rule(rule: Function, in_tree: Any, in_avals: Sequence[Any], gained: Axes,
                      with_logs: bool, *args: Any) -> Any:
  answer = rule(*args)
  if config.disable_bwd_checks.value:  # The caller answers for the types.
    return answer

  @functools.cache
  def summed_by_rule() -> Axes:
    def run() -> None:
      rule(*args)
    debug = core.DebugInfo("custom_vjp bwd", "bwd", None, None)
    return analysis.written_collectives(pe.trace_to_jaxpr_nocache(run, ft.flatten_args(), debug)[0])

  def conform(ct: Any, aval: Any) -> Any:
    if ct is None or not isinstance(aval, core.ShapedArray):
      return ct
    if _is_array(ct):
      # The rule was written for a replicated input, and has returned the total.
      ct = erasure.share(ct, gained - aval.mat.varying - casts.of(ct))
      if (missing := aval.mat.varying - casts.of(ct)) and missing & summed_by_rule():
        return ct  # Summed for an input that is not replicated. Stock rightly refuses.
    return _cotangent(ct, casts.vary_type(aval, gained))

  if with_logs and not (isinstance(answer, (list, tuple)) and len(answer) == 2):
    return answer
  cts = answer[0] if with_logs else answer
  tree: Any
  try:
    leaves, tree = tree_util.tree_flatten(tuple(cts) if isinstance(cts, list) else cts,
                                          is_leaf=lambda x: x is None)
    avals = tree.flatten_up_to(tree_util.tree_unflatten(in_tree, in_avals))
  except ValueError:
    return answer  # Stock has the error message.
  cts = tree_util.tree_unflatten(tree, list(map(conform, leaves, avals)))
  return (cts, answer[1]) if with_logs else cts
