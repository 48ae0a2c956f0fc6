"""Runs a `custom_vjp` rule whose replicated inputs were cast ahead of a divergent branch.

  scale.defvjp(fwd, lambda x, g: (lax.psum(g * x, "i"), None))
  lax.cond(x > 0, lambda: scale(w, x), lambda: x)

The cotangent of `w` is summed after the branch, so each device must return its part. The rule is
traced at the types that it was written for, which tell a total from a part. Its own sums are left
out if all that it does to the totals is linear. Else they stay, and each device gets a share.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jax._src import ad_util, core, tree_util
from jax._src import flattree as ft
from jax._src.fork.base import jaxprs, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.base.vma import Axes
from jax._src.fork.varying import erasure, sums, with_autodiff
from jax._src.interpreters import partial_eval as pe

_ZEROS = ad_util.Zero, ad_util.SymbolicZero


def call(rule: Function, debug: core.DebugInfo, args: Sequence[Any], added: Sequence[Axes],
         residual_count: int, owed: Sequence[Axes],
         evaluate: Callable[[core.Jaxpr, Sequence[Any], Axes], list[Any]]) -> tuple[list[Any], Any]:
  """`rule(*args)`, a flat rule that returns cotangents and logs.

  Args:
    added: for each argument, the axes that the cast has added to its type.
    owed: for each cotangent, the axes that it will be summed over.
  """
  axes = vma.union(owed)
  positions = [i for i, x in enumerate(args) if isinstance(x, core.Tracer)]
  inputs, gains = [args[i] for i in positions], [added[i] for i in positions]
  is_cotangent = [i >= residual_count for i in positions]
  answers = []

  def arrays(*xs: Any) -> list[Any]:
    given = dict(zip(positions, xs))
    answers.append(tree_util.tree_flatten(rule(*(
        type(x)(_without(x.aval, lost)) if isinstance(x, _ZEROS) else given.get(i, x)
        for i, (x, lost) in enumerate(zip(args, added)))), is_leaf=lambda x: isinstance(x, _ZEROS)))
    return [y for y in answers[0][0] if not isinstance(y, _ZEROS)]

  avals = [_without(core.typeof(x), lost) for x, lost in zip(inputs, gains)]
  jaxpr, _ = pe.trace_to_jaxpr_nocache(arrays, ft.flatten_args(*avals), debug.with_unknown_names())
  leaves, tree = answers[0]
  owed = [*owed, *[vma.NO_AXES] * (len(leaves) - len(owed))]  # The logs come last.
  debts = [debt for y, debt in zip(leaves, owed) if not isinstance(y, _ZEROS)]

  if written := axes & sums.written_collectives(jaxpr):
    jaxpr = _on_totals(jaxpr, [gain & written for gain in gains], is_cotangent)
  kept = frozenset(axis for axis in written if not _has_final_sums(jaxpr, axis, debts))
  totals = [debt and debt - _parts(jaxpr, i, is_cotangent, gains, kept)
            for i, debt in enumerate(debts)]
  results = evaluate(_with_cotangent_sums(jaxpr, written - kept), inputs, axes - kept)
  parts = map(erasure.share, results, totals)
  return tree_util.tree_unflatten(tree, [
      type(y)(vma.vary_type(y.aval, debt)) if isinstance(y, _ZEROS) else vma.vary(next(parts), debt)
      for y, debt in zip(leaves, owed)])


def _without(aval: Any, axes: Axes) -> Any:
  if not axes & vma.of_type(aval):
    return aval
  return aval.update(manual_axis_type=aval.mat.update(varying=aval.mat.varying - axes))


def _on_totals(jaxpr: core.Jaxpr, added: list[Axes], is_cotangent: list[bool]) -> core.Jaxpr:
  """`jaxpr`, on inputs with `added` axes: residuals that are equal, and parts of cotangents."""
  def run(*xs: Any) -> list[Any]:
    return core.eval_jaxpr(jaxpr, jaxpr.consts, *(
        sums.summed(x, axes) if is_part else erasure.retag(x, axes, "share")
        for x, axes, is_part in zip(xs, added, is_cotangent)))
  return jaxprs.trace_like(jaxpr, run, list(map(vma.vary_type, jaxpr.in_avals, added)))


def _parts(jaxpr: core.Jaxpr, output: int, is_cotangent: list[bool], added: list[Axes],
           kept: Axes) -> Axes:
  """The axes along which an output is each device's part, once the sums are left out."""
  needed, reads = pe.dce_jaxpr(jaxpr, [i == output for i in range(len(jaxpr.outvars))])
  given = vma.union(axes for axes, read, is_part in zip(added, reads, is_cotangent)
                    if read and is_part)
  return (given | sums.written_collectives(needed) | sums.cotangent_sums(needed)) - kept


def _is_sum(axis: Hashable, eqn: core.JaxprEqn) -> bool:
  return eqn.primitive.name == "psum_invariant" and axis in eqn.params["axes"]


def _has_final_sums(jaxpr: core.Jaxpr, axis: Hashable, owed: list[Axes]) -> bool:
  """Whether the totals go, linearly and alike on all devices, to outputs that owe `axis`."""
  is_sum = functools.partial(_is_sum, axis)
  totals = [var for eqn in filter(is_sum, jaxpr.eqns) for var in eqn.outvars]
  following = set(totals)
  follows = lambda x: isinstance(x, core.Var) and x in following
  for eqn in jaxpr.eqns:
    if any(map(follows, eqn.invars)):
      if eqn.effects or any(axis in vma.of_type(var.aval) for var in eqn.outvars):
        return False
      following.update(eqn.outvars)
    elif not is_sum(eqn) and axis in sums.collectives_of(eqn):
      return False
  return (all(axis in axes for y, axes in zip(jaxpr.outvars, owed) if follows(y))
          and with_autodiff.is_linear(
              jaxpr.replace(invars=[*jaxpr.invars, *totals],
                            eqns=[eqn for eqn in jaxpr.eqns if not is_sum(eqn)],
                            outvars=list(filter(follows, jaxpr.outvars)),
                            debug_info=jaxpr.debug_info.with_unknown_names()),
              [False] * len(jaxpr.invars) + [True] * len(totals)))


def _with_cotangent_sums(jaxpr: core.Jaxpr, axes: Axes) -> core.Jaxpr:
  """Marks the sums over `axes`, so that `evaluate` leaves them out."""
  def marked(eqn: core.JaxprEqn) -> core.JaxprEqn:
    if not any(_is_sum(axis, eqn) for axis in axes):
      return eqn
    source = eqn.source_info
    return eqn.replace(
        source_info=source.replace(name_stack=source.name_stack.extend(vma.COTANGENT_SUM)))
  return jaxpr.replace(eqns=list(map(marked, jaxpr.eqns)))
