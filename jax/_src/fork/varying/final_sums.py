"""Leaves out the `psum` that ends a `custom_vjp` rule, where only some devices run the rule.

  scale.defvjp(fwd, lambda x, g: (lax.psum(g * x, "i"), None))
  lax.cond(x > 0, lambda: scale(w, x), lambda: x)

`w` was cast ahead of the branch, so its cotangent is summed after it. The rule can return each
device's part, if all that it does to the total is linear, and the same on every device.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jax._src import core, tree_util
from jax._src import flattree as ft
from jax._src.fork.base import vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.varying import derivatives, retype, with_autodiff
from jax._src.interpreters import partial_eval as pe


def left_out(rule: Function, name: str, axis: Hashable,
             input_types: Callable[[Any], Sequence[Any] | None], *args: Any) -> Any:
  """`rule(*args)`. Its first leaves are the cotangents of inputs of `input_types(answer)`."""
  answers = []

  def arrays() -> list[Any]:
    answers.append(rule(*args))
    return list(filter(derivatives.is_array, tree_util.tree_leaves(answers[0])))

  debug = core.DebugInfo("custom_vjp bwd", name, None, None)
  jaxpr, _ = pe.trace_to_jaxpr_nocache(arrays, ft.flatten_args(), debug)
  leaves, tree = tree_util.tree_flatten(answers[0], is_leaf=lambda x: x is None)
  types = dict(enumerate(input_types(answers[0]) or ()))
  is_summed_later = [isinstance(types.get(i), core.ShapedArray) and axis not in types[i].mat.vur
                     for i, x in enumerate(leaves) if derivatives.is_array(x)]
  sums = [eqn for eqn in jaxpr.eqns
          if eqn.primitive.name == "psum_invariant" and axis in eqn.params["axes"]]
  local = vma.NO_AXES
  if sums and _are_final(jaxpr, sums, axis, is_summed_later):
    local = frozenset([axis])
    jaxpr = jaxpr.replace(eqns=[_as_cotangent_sum(e) if e in sums else e for e in jaxpr.eqns])
  results = iter(retype.evaluate(jaxpr, [], local))
  return tree_util.tree_unflatten(
      tree, [next(results) if derivatives.is_array(x) else x for x in leaves])


def _are_final(jaxpr: core.Jaxpr, sums: list[core.JaxprEqn], axis: Hashable,
               is_summed_later: list[bool]) -> bool:
  totals = {var for eqn in sums for var in eqn.outvars}
  following, rest = set(totals), [eqn for eqn in jaxpr.eqns if eqn not in sums]
  follows = lambda x: isinstance(x, core.Var) and x in following
  for eqn in jaxpr.eqns:
    if any(map(follows, eqn.invars)):
      if eqn.effects or any(axis in vma.of_type(var.aval) for var in eqn.outvars):
        return False
      following.update(eqn.outvars)
  outputs = list(filter(follows, jaxpr.outvars))
  return (all(later for y, later in zip(jaxpr.outvars, is_summed_later) if follows(y))
          and with_autodiff.is_linear(jaxpr.replace(
              invars=list(totals), eqns=rest, outvars=outputs,
              debug_info=jaxpr.debug_info.with_unknown_names())))


def _as_cotangent_sum(eqn: core.JaxprEqn) -> core.JaxprEqn:
  source = eqn.source_info
  return eqn.replace(
      source_info=source.replace(name_stack=source.name_stack.extend(vma.COTANGENT_SUM)))
