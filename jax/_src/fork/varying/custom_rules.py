"""Gives what `custom_jvp` and `custom_vjp` rules return the type that it needs.

The cotangent of a replicated input is summed over devices exactly once: here,
unless the rule has done it.

  scale.defvjp(fwd, lambda saved, g: (g * saved.w, g * saved.x))  # w is replicated
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jax._src import config, core, tree_util
from jax._src import flattree as ft
from jax._src import linear_util as lu
from jax._src.fork.base import hooks, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.base.vma import Axes
from jax._src.fork.varying import analysis, derivatives, erasure, fallback, retype
from jax._src.interpreters import partial_eval as pe


def conforming_custom_jvp(stock: Function) -> Function:
  @functools.wraps(stock)
  def _flatten_jvp(rule: lu.WrappedFun, *args: Any) -> Any:
    return stock(_conform_jvp_rule(rule) if vma.automatic() else rule, *args)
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
      tree, [derivatives.tangent(t, vma.of(x)) for x, t in zip(primals, tangents)])


def conforming_custom_vjp(stock: Function) -> Function:
  @functools.wraps(stock)
  def _flatten_bwd(rule: lu.WrappedFun, in_tree: Any, in_avals: Sequence[Any], out_trees: Any,
                   primal: Function, symbolic_zeros: bool, with_logs: bool) -> lu.WrappedFun:
    options = out_trees, primal, symbolic_zeros, with_logs
    if not vma.automatic():
      return stock(rule, in_tree, in_avals, *options)
    inputs_widened = fallback.has_widened()

    def bwd(*args: Any) -> Any:
      gained = retype.bwd_gained_axes.get()
      token = retype.bwd_gained_axes.set(vma.NO_AXES)  # It is not for rules inside this one.
      try:
        conformed = _conform_bwd_rule(rule, rule.debug_info.func_src_info, in_tree,
                                      tuple(in_avals), gained, inputs_widened, with_logs)
        avals = tuple(vma.vary_type(aval, gained) for aval in in_avals)
        return stock(conformed, in_tree, avals, *options).call_wrapped(*args)
      finally:
        retype.bwd_gained_axes.reset(token)
    return lu.wrap_init(bwd, debug_info=rule.debug_info)
  return _flatten_bwd


def _without_early_sums(name: str, jaxpr: core.Jaxpr, cts: list[Any],
                        owed: list[Axes]) -> list[Any]:
  """`cts`, the outputs of `jaxpr`, fit for the sums over `owed` that they are about to get.

  A gradient that the rule takes in a replicated value is summed there and then. If that goes
  into a cotangent that still varies, it would be summed twice, so it must stay on its device.
  """
  axes = vma.union(owed) & analysis.implicit_sums(jaxpr)
  if not (axes and any(follows and axes & each
                       for follows, each in zip(analysis.follows_sum(jaxpr, axes), owed))):
    return cts
  if not all(isinstance(effect, core.NamedAxisEffect) for effect in jaxpr.effects):
    raise TypeError(  # Evaluating it again would repeat its effects.
        f"The custom_vjp rule {name} adds a gradient that is summed over {vma.ordered(axes)} to "
        "one that is not. Apply jax.lax.pcast(..., to='varying') to the function's replicated "
        "arguments.")
  return [again if derivatives.is_array(ct) and axes & vma.of(ct) else ct
          for ct, again in zip(cts, retype.evaluate(jaxpr, [], axes))]


@lu.transformation2
def _conform_bwd_rule(rule: Function, name: str, in_tree: Any, in_avals: Sequence[Any],
                      gained: Axes, inputs_widened: bool, with_logs: bool, *args: Any) -> Any:
  answer = rule(*args)
  if config.disable_bwd_checks.value:  # The caller answers for the types.
    return answer
  if with_logs and not (isinstance(answer, (list, tuple)) and len(answer) == 2):
    return answer

  def flatten(answer: Any) -> tuple[list[Any], Any]:
    cts = answer[0] if with_logs else answer
    return tree_util.tree_flatten(tuple(cts) if isinstance(cts, list) else cts,
                                  is_leaf=lambda x: x is None)

  @functools.cache
  def traced(stock_types: bool) -> core.Jaxpr:
    """The rule as a jaxpr with one output for each leaf."""
    run = lambda: [ct if derivatives.is_array(ct) else 0 for ct in flatten(rule(*args))[0]]
    with fallback.stock_types(stock_types):
      return pe.trace_to_jaxpr_nocache(
          run, ft.flatten_args(), core.DebugInfo("custom_vjp bwd", name, None, None))[0]

  def conform(i: int, ct: Any, aval: Any) -> Any:
    if ct is None or not isinstance(aval, core.ShapedArray):
      return ct
    wanted = vma.vary_type(aval, gained)
    if not derivatives.is_array(ct):
      return derivatives.cotangent(ct, wanted)
    # The rule was written for a replicated input, and has returned the total.
    ct = erasure.share(ct, gained - aval.mat.varying - vma.of(ct))
    if differing := vma.of(ct) ^ wanted.mat.varying:
      jaxpr = traced(fallback.stock_types.value)
      slice_, _ = pe.dce_jaxpr(jaxpr, [j == i for j in range(len(jaxpr.outvars))])
      if summed := differing & analysis.written_collectives(slice_):
        # The rule has made its own sum. If stock's types would not fit it either,
        # it goes on unchanged, to stock's error.
        extra, missing = summed & vma.of(ct), summed - vma.of(ct)
        if (missing and not inputs_widened) or (
            extra and extra & vma.of_type(traced(True).out_avals[i])):
          return ct
        hooks.warn(
            f"The custom_vjp rule {name} sums a cotangent over {vma.ordered(summed)}, but "
            "it, or its input, can differ between devices through a callback or a predicate. "
            "It is taken as the total, as on stock JAX. Make that value replicated with "
            "jax.lax.pmax, or leave the sum out of the rule.")
        ct = erasure.share(erasure.retag(ct, extra, "share"), missing)
    return derivatives.cotangent(ct, wanted)

  leaves, tree = flatten(answer)
  try:
    avals = tree.flatten_up_to(tree_util.tree_unflatten(in_tree, in_avals))
  except ValueError:
    return answer  # Stock has the error message.
  owed = [vma.of(ct) - vma.of_type(aval) if isinstance(aval, core.ShapedArray)
          else vma.NO_AXES for ct, aval in zip(leaves, avals)]
  if any(owed):
    leaves = _without_early_sums(name, traced(fallback.stock_types.value), leaves, owed)
  cts = tree.unflatten(list(map(conform, range(len(leaves)), leaves, avals)))
  return (cts, answer[1]) if with_logs else cts
