"""Promotes the results of `cond` and `switch`.

A result varies over the axes that any branch gives it, and over those of the
predicate. Under a varying predicate, what the branches read is cast beforehand:
the transpose of a cast is a psum, which every device must join.

  lax.cond(x > 0, lambda: w * x, lambda: x)  # w is cast, and summed, outside
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import api_util, config, core, traceback_util, tree_util
from jax._src import flattree as ft
from jax._src.fork.base import vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.varying import doubt, erasure, fallback, retype, sums, traced
from jax._src.interpreters import partial_eval as pe


def promoting_cond(stock: Function) -> Function:
  @functools.wraps(stock)
  @traceback_util.api_boundary
  def cond(pred: Any, true_fun: Function, false_fun: Function, *operands: Any,
           **kwargs: Any) -> Any:
    if kwargs.keys() == {"operand"} and not operands:
      operands = (kwargs.pop("operand"),)
    if kwargs or not (_is_staged(pred) and callable(true_fun) and callable(false_fun)):
      return stock(pred, true_fun, false_fun, *operands, **kwargs)
    return _promote("cond", pred, [true_fun, false_fun], operands,
                    lambda funs, operands: stock(pred, *funs, *operands))
  return cond


def promoting_switch(stock: Function) -> Function:
  @functools.wraps(stock)
  def _switch_internal(index: Any, branches: Sequence[Function], operands: Sequence[Any],
                       **kwargs: Any) -> Any:
    if not _is_staged(index):
      return stock(index, branches, operands, **kwargs)
    return _promote("switch", index, branches, operands,
                    functools.partial(stock, index, **kwargs))
  return _switch_internal


def _is_staged(predicate: Any) -> bool:
  return vma.automatic() and not (config.disable_jit.value and core.is_concrete(predicate))


def _promote(name: str, predicate: Any, funs: Sequence[Function], operands: Sequence[Any],
             stock: Callable[[Sequence[Function], Sequence[Any]], Any]) -> Any:
  args = ft.flatten((operands, {}))
  debugs = [api_util.debug_info(name, fun, operands, {}) for fun in funs]
  api_util.check_no_transformed_refs_args(lambda: debugs[0], args.vals)
  avals = args.map(core.typeof)
  branches = [traced.trace(fun, avals, debug) for fun, debug in zip(funs, debugs)]
  varying, given = vma.of(predicate), [branch.output_axes for branch in branches]
  if not varying and given.count(given[0]) == len(given):
    return stock(funs, operands)  # Well typed as it is.
  if len({branch.outputs.tree for branch in branches}) > 1:
    return stock(funs, operands)  # It has the error message.

  from jax._src.fork.varying import raising, refs  # Kept out of `import jax`.

  jaxprs = [branch.jaxpr for branch in branches]
  if varying and len(returning := [i for i, jaxpr in enumerate(jaxprs)
                                   if not raising.never_returns(jaxpr)]) == 1:
    outputs = given[returning[0]]
    return stock([_narrowed(branch.at(list(map(vma.of, args)), outputs), outputs)
                  for branch in branches], operands)
  outputs = [vma.union(each) for each in zip(*given)]
  if not varying:
    return stock([branch.at(list(map(vma.of, args)), outputs) for branch in branches], operands)

  forwarded = _forwarded(branches, list(args))
  divergent = varying - sums.written_collectives(*jaxprs)
  if not fallback.stock_types.value:
    branches = refs.without_replicated_refs(branches, list(args), divergent)
  # A value that several branches read is cast once, and so summed once.
  reads = {id(x): x for branch in branches for x in (*branch.consts, *args)}
  drops_sum = bool(divergent & sums.cotangent_sums(*jaxprs))
  has_sums = (drops_sum or not all(branch.fun for branch in branches)
              or any(retype.summed_axes(x, divergent) for x in reads.values()))
  unsound = any(varying - axes for i, axes in enumerate(outputs) if i not in forwarded)
  if (unsound or has_sums) and not fallback.use_sound_type(
      name, drops_sum=drops_sum and not doubt.is_refused(*jaxprs)):
    varying = divergent = vma.NO_AXES

  local = divergent if has_sums else vma.NO_AXES
  hoisted = {key: retype.hoist(x, divergent) for key, x in reads.items()}
  args = args.map(lambda x: hoisted[id(x)])
  outputs = [axes | divergent for axes in outputs]
  funs = [dataclasses.replace(branch, consts=[hoisted[id(x)] for x in branch.consts])
          .at(list(map(vma.of, args)), outputs, local) for branch in branches]

  with fallback.marking(name if unsound and varying else None):
    results, tree = tree_util.tree_flatten(stock(funs, args.unflatten()[0]))
    return tree_util.tree_unflatten(tree, [
        forwarded[i] if i in forwarded else vma.vary(y, varying) for i, y in enumerate(results)])


def _narrowed(fun: Function, outputs: Sequence[vma.Axes]) -> Function:
  @functools.wraps(fun)
  def narrowed(*args: Any) -> Any:
    results, tree = tree_util.tree_flatten(fun(*args))
    return tree_util.tree_unflatten(
        tree, [erasure.retag(y, vma.of(y) - axes, "share") for y, axes in zip(results, outputs)])
  return narrowed


def _forwarded(branches: Sequence[traced.Traced], args: list[Any]) -> dict[int, Any]:
  """By position, the results that are one and the same input in every branch."""
  from jax._src.lax import lax  # Not importable yet when branches are defined.

  columns = zip(*([None if i is None else [*branch.consts, *args][i]
                   for i in pe._jaxpr_forwarding(branch.jaxpr)] for branch in branches))
  return {position: lax.asarray(first) for position, (first, *others) in enumerate(columns)
          if first is not None and all(other is first for other in others)}


def raised_to_predicate(axis_data: Any, args: Sequence[Any], branches: Sequence[core.Jaxpr]
                        ) -> tuple[Sequence[Any], Sequence[core.Jaxpr]]:
  """A batched predicate, `args[0]`, becomes a select, which raises operands to its own axes."""
  axes = vma.of(args[0]) - frozenset(axis_data.spmd_name or ())
  if not (vma.automatic() and any(axes - vma.of(x) for x in args)):
    return args, branches
  return [vma.vary(x, axes) for x in args], tuple(retype.uniformly(b, axes) for b in branches)


def promoting_batching_rule(stock: Function) -> Function:
  @functools.wraps(stock)
  def rule(axis_data: Any, args: Sequence[Any], dims: Sequence[int | None], *,
           branches: Sequence[core.Jaxpr], **params: Any) -> Any:
    if dims[0] is not None:
      args, branches = raised_to_predicate(axis_data, args, branches)
    return stock(axis_data, args, dims, branches=branches, **params)
  return rule
