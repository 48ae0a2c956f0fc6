"""Replicated refs in a branch or loop that only some devices run.

  lax.cond(x > 0, lambda: weights[...] * x, lambda: x)  # read, and cast, before the branch
  lax.cond(x > 0, lambda: total.set(w), lambda: None)   # may leave the devices different

A ref cannot change its type. Each device has its own copy, so after such a write the values are
each device's own, as on stock, but only `agreement` can tell whether a gradient is right.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import core, dtypes, source_info_util
from jax._src.fork.base import hooks, jaxprs, vma
from jax._src.fork.base.vma import Axes
from jax._src.fork.varying import erasure, traced
from jax._src.state import discharge, types


def _replicated(x: Any, axes: Axes) -> Axes:
  """Those of `axes` that `x` does not vary over, if it is a ref."""
  aval = core.typeof(x)
  if isinstance(aval, types.AbstractRef) and isinstance(aval.inner_aval, core.ShapedArray):
    return axes - aval.inner_aval.mat.vur
  return vma.NO_AXES


def _has_gradient(ref: Any) -> bool:
  return dtypes.issubdtype(ref.dtype, np.inexact)


def creates_replicated(jaxpr: core.Jaxpr, axes: Axes) -> bool:
  """Whether `jaxpr` has refs of its own that must be discharged, before it can gain `axes`."""
  return core.internal_mutable_array_effect in jaxpr.effects and any(
      eqn.primitive is core.ref_p and axes - vma.of_type(eqn.invars[0].aval)
      for eqn in jaxprs.equations(jaxpr))


def written(body: traced.Traced, args: Sequence[Any], axes: Axes) -> list[Any]:
  """The refs that `body` writes to, and that are replicated over one of `axes`."""
  inputs = dict(zip(body.jaxpr.invars, [*body.consts, *args]))
  targets = {effect.input for effect in body.jaxpr.effects
             if isinstance(effect, (types.WriteEffect, types.AccumEffect))}
  return [x for i, (var, x) in enumerate(inputs.items())
          if targets & {i, var} and _replicated(x, axes)]


def warn_of_writes(operation: str, refs: Sequence[Any], axes: Axes) -> None:
  if refs:
    names = vma.ordered(vma.union(_replicated(ref, axes) for ref in refs))
    hooks.warn(
        f"Inside shard_map, the {operation} at "
        f"{source_info_util.summarize(source_info_util.current())} writes to a ref that is "
        f"replicated over {names}, under a predicate that can differ between devices. What is "
        "read from it later counts as equal on all devices, and may not be. Create the ref from "
        f"jax.lax.pcast(..., {names}, to='varying'), or make the predicate replicated with "
        "jax.lax.pmax.")


def without_replicated_refs(branches: Sequence[traced.Traced], args: Sequence[Any],
                            axes: Axes) -> list[traced.Traced]:
  """`branches`, with values in place of the refs that they only read, and checks on the others."""
  changed = {id(ref): ref for branch in branches for ref in written(branch, args, axes)}
  warn_of_writes("branch", list(changed.values()), axes)
  values = {id(x): x[...] for branch in branches for x in (*branch.consts, *args)
            if _replicated(x, axes) and _has_gradient(x) and id(x) not in changed}
  return [_rewritten(branch, args, values, axes) for branch in branches]


def _rewritten(branch: traced.Traced, args: Sequence[Any], values: dict[int, Any],
               axes: Axes) -> traced.Traced:
  inputs = [*branch.consts, *args]
  is_read = [id(x) in values for x in inputs]
  is_written = [any(x is ref and _has_gradient(x) for ref in written(branch, args, axes))
                for x in inputs]
  if not (any(is_read + is_written) or creates_replicated(branch.jaxpr, axes)):
    return branch
  jaxpr = discharge.discharge_state(branch.jaxpr, should_discharge=is_read, lower=False)
  call = source_info_util.current()
  read = [values[id(x)] for x in inputs if id(x) in values]

  def run(*xs: Any) -> list[Any]:
    given, xs = iter(xs[:len(read)]), xs[len(read):]
    results = core.eval_jaxpr(
        jaxpr, jaxpr.consts, *(next(given) if swap else x for x, swap in zip(xs, is_read)))
    for ref in (x for x, changes in zip(xs, is_written) if changes):
      # The identity. Its transpose has a sum, and so needs the devices to agree.
      missing = _replicated(ref, axes)
      with source_info_util.user_context(call.traceback):
        ref[...] = erasure.retag(vma.vary(ref[...], missing), missing, "share")
    return results[:len(branch.outputs)]

  avals = [*map(core.typeof, read), *branch.jaxpr.in_avals]
  return dataclasses.replace(branch, fun=None, consts=[*read, *branch.consts],
                             jaxpr=jaxprs.trace_like(branch.jaxpr, run, avals))
