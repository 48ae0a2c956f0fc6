"""Gives tangents and cotangents the type of their primal.

One that varies less is cast. A cotangent that varies more is summed, which is the
transpose of the cast that the primal met. A tangent that varies more is pushed
through the linear map on each device.

  jax.vjp(jnp.sin, varying_x)[1](jnp.ones(4))
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jax._src import ad_util, api_util, core, dtypes, source_info_util, tree_util
from jax._src import flattree as ft
from jax._src.fork.base import hooks, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.base.vma import Axes
from jax._src.fork.varying import doubt, fallback, retype, sums, traced


def _is_zero(x: Any) -> bool:
  return isinstance(x, ad_util.Zero)


def is_array(x: Any) -> bool:
  """False for symbolic zeros, float0, and the malformed, which stock reports."""
  return (core.valid_jaxtype(x) and isinstance(aval := core.typeof(x), core.ShapedArray)
          and not isinstance(x, ad_util.SymbolicZero) and aval.dtype != dtypes.float0)


def tangent(t: Any, axes: Axes) -> Any:
  if isinstance(t, (ad_util.SymbolicZero, ad_util.Zero)):
    return type(t)(vma.vary_type(t.aval, axes))
  return vma.vary(t, axes) if is_array(t) else t


def cotangent(ct: Any, aval: Any) -> Any:
  if not isinstance(aval, core.ShapedArray) or aval.mat.unreduced or aval.mat.reduced:
    return ct
  if is_array(ct):
    ct = sums.summed(ct, vma.of(ct) - aval.mat.varying)
  return tangent(ct, aval.mat.varying)


def _cotangents(tree: Any, avals: Sequence[Any]) -> Any:
  cts, structure = tree_util.tree_flatten(tree, is_leaf=_is_zero)
  if len(cts) != len(avals):
    return tree
  return tree_util.tree_unflatten(structure, list(map(cotangent, cts, avals)))


def _push(linear: Function, avals: Sequence[Any], tangents: Any) -> Any:
  """`linear(tangents)`, where `avals` are the types of the primals."""
  leaves, tree = tree_util.tree_flatten(tangents)
  if len(leaves) != len(avals):
    return linear(tangents)
  leaves = [tangent(t, vma.of_type(aval)) for t, aval in zip(leaves, avals)]
  if all(vma.of(t) <= vma.of_type(aval) for t, aval in zip(leaves, avals)):
    return linear(tree_util.tree_unflatten(tree, leaves))
  expected = [core.typeof(t).update(manual_axis_type=aval.mat) if vma.of(t) else core.typeof(t)
              for t, aval in zip(leaves, avals)]
  return retype.call(lambda *ts: linear(tree_util.tree_unflatten(tree, ts)), expected, *leaves)


def conforming_jvp(stock: Function) -> Function:
  @functools.wraps(stock)
  def _jvp(fun: Function, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    if vma.automatic():
      xs, ts = tree_util.tree_leaves(primals), tree_util.tree_leaves(tangents)
      if (any(vma.of(x) != vma.of(t) and is_array(t) for x, t in zip(xs, ts))
          and fallback.use_sound_type("jvp")):
        with fallback.marking("jvp"):
          return _push(lambda ts: stock(fun, primals, ts, has_aux), list(map(core.typeof, xs)),
                       tangents)
    return stock(fun, primals, tangents, has_aux)
  return _jvp


def conforming_linearized(stock: Function) -> Function:
  @functools.wraps(stock)
  def _lift_linearized(jaxpr: core.Jaxpr, in_avals: ft.FlatTree, out_avals: ft.FlatTree,
                       out_zeros: Any, consts: Any, residuals: Any, *tangents: Any) -> Any:
    linear = lambda ts: stock(jaxpr, in_avals, out_avals, out_zeros, consts, residuals, *ts)
    return _push(linear, list(in_avals), tangents) if vma.automatic() else linear(tangents)
  return _lift_linearized


def conforming_pullback(stock: Function) -> Function:
  @functools.wraps(stock)
  def _vjp3_bwd(in_tree: Any, out_tree: Any, out_zeros: Any, jaxpr: core.Jaxpr,
                out_avals: Sequence[Any], want_logs: bool, residuals: Any, structured: Any,
                accumulators: Any, out_ct: Any) -> Any:
    with vma.tagged(vma.PULLBACK_CAST):
      out_ct = _cotangents(out_ct, out_avals)
    return stock(in_tree, out_tree, out_zeros, jaxpr, out_avals, want_logs, residuals,
                 structured, accumulators, out_ct)
  return hooks.Switch(vma.automatic, _vjp3_bwd, stock)


def doubting_jacobian(stock: Function) -> Function:
  """A solver takes `jacrev` for `jacfwd`, and cannot know that only the first sums over devices."""
  @functools.wraps(stock)
  def _jacrev_unravel(output: Any, primal: Any, rows: Any) -> Any:
    if (compared := fallback.comparisons()) and vma.automatic():
      line = source_info_util.summarize(source_info_util.current())
      rows = doubt.mark(rows, vma.of_tree(output) - vma.of(rows), line, refuse=any(compared))
    return stock(output, primal, rows)
  return _jacrev_unravel


def _structured(tree: Any, avals: Sequence[Any]) -> Any:
  return tree_util.tree_unflatten(tree_util.tree_structure(tree), avals)


def _unmeant_sums(transposed: Function, cotangent: Any, avals: Sequence[Any]) -> Axes:
  """The axes over which `transposed` sums only because a bare shape stood for its primal.

  Code that keeps a linear map as a jaxpr or a pullback, and knows only its shapes, means each
  device's own map. Stock refuses the cases that count here, and keeps its sum in the others.
  """
  cts = tree_util.tree_leaves(cotangent)
  if (len(cts) != len(avals) or not all(avals) or fallback.stock_types.value
      or not any(map(vma.of_type, avals))):
    return vma.NO_AXES
  tags = {vma.PULLBACK_CAST}
  if any(vma.of(ct) != vma.of_type(aval) for ct, aval in zip(cts, avals)):
    tags.add(vma.STORED)
  types = ft.flatten(((_structured(cotangent, avals),), {}))
  debug = api_util.debug_info("linear_transpose", transposed, (cotangent,), {})
  jaxpr = traced.trace(lambda ct: transposed(ct), types, debug).jaxpr
  return vma.union(
      vma.named_in(eqn.effects) for eqn in jaxpr.eqns
      if tags.intersection(eqn.source_info.name_stack.stack)
  ) & sums.implicit_sums(jaxpr)


def conforming_transpose(stock: Function) -> Function:
  @functools.wraps(stock)
  def _linear_transpose(fun: Function, *primals: Any, **kwargs: Any) -> Function:
    if not vma.automatic():
      return stock(fun, *primals, **kwargs)
    avals: list[Any] = []
    untyped = all(isinstance(x, core.ShapeDtypeStruct) and x.manual_axis_type is None
                  for x in tree_util.tree_leaves(primals))

    @functools.wraps(fun)
    def recorded(*args: Any) -> Any:
      out = fun(*args)
      leaves = tree_util.tree_leaves(out, is_leaf=_is_zero)
      avals[:] = [core.typeof(y) if is_array(y) else None for y in leaves]
      return out

    def transposed(stock_transposed: Function, out_cotangent: Any) -> Any:
      cts = tree_util.tree_leaves(out_cotangent, is_leaf=_is_zero)
      if untyped and (local := _unmeant_sums(stock_transposed, out_cotangent, avals)):
        out_cotangent = _cotangents(vma.vary_tree(out_cotangent, local),
                                    [vma.vary_type(aval, local) for aval in avals])
        return retype.call(stock_transposed, [_structured(out_cotangent, avals)], out_cotangent,
                           local=local)
      # Unlike in vjp, the primal only lends its type, and says nothing of the intent.
      if extra := vma.union(vma.of(ct) - aval.mat.vur for ct, aval in zip(cts, avals) if aval):
        axes = vma.ordered(extra)
        raise ValueError(
            f"a transposed function got a cotangent that varies over {axes}, where the "
            "function's output is replicated. Transpose on each device by applying "
            f"`jax.lax.pcast(..., {axes}, to='varying')` to the primal value passed to "
            "`jax.linear_transpose`, or sum the cotangent with `jax.lax.psum`.")
      return stock_transposed(_cotangents(out_cotangent, avals))

    return tree_util.Partial(transposed, stock(recorded, *primals, **kwargs))
  return _linear_transpose
