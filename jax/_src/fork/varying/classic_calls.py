"""Writes a call of `jax_custom_jvp3` or `jax_custom_vjp3` as a classic one, to be retyped.

A hijax primitive has its types built in. The classic call's rules call that primitive's own.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from jax._src import ad_util, config, core, tree_util
from jax._src import flattree as ft
from jax._src.fork.base.hooks import Function
from jax._src.interpreters import partial_eval as pe


@dataclasses.dataclass(frozen=True)
class Delegate:
  """A backward rule that only calls another, which is the one to be told of new types."""
  rule: Function

  def __call__(self, *args: Any) -> Any:
    return self.rule(*args)


def has_one(eqn: core.JaxprEqn) -> bool:
  from jax._src import hijax  # It imports the custom rules, and so this module.

  prim = eqn.params.get("_prim")
  if isinstance(prim, hijax.CustomVJPTraced):
    return not (prim.with_logs or prim.bwd_accums or prim.remat_rules)
  return isinstance(prim, hijax.CustomJVPTraced)


def of(eqn: core.JaxprEqn) -> core.Jaxpr:
  from jax._src import custom_derivatives, hijax

  prim = eqn.params["_prim"]
  is_zero = lambda x: isinstance(x, (ad_util.Zero, ad_util.SymbolicZero))
  inner = lambda tree, xs: tree.unflatten(
      [ad_util.Zero(x.aval) if is_zero(x) else x for x in xs])
  outer = lambda tree: [ad_util.SymbolicZero(x.aval) if is_zero(x) else x
                        for x in tree_util.tree_leaves(tree, is_leaf=is_zero)]

  def primal(*xs: Any) -> list[Any]:
    return outer(prim.expand(*inner(prim.in_tree, xs)))

  def jvp(xs: Any, tangents: Any) -> tuple[Any, ...]:
    return tuple(map(outer, prim.jvp(inner(prim.in_tree, xs), inner(prim.in_tree, tangents))))

  def fwd(*xs: Any) -> tuple[list[Any], Any]:
    out, residuals = prim.vjp_fwd(prim.in_tree.unflatten([x.perturbed for x in xs]),
                                  *prim.in_tree.unflatten([x.value for x in xs]))
    return outer(out), residuals

  def bwd(residuals: Any, cotangents: Any) -> tuple[Any, ...]:
    cts = outer(prim.bwd(residuals, inner(prim.out_tree, cotangents))[0])
    closed_over = [None] * (len(eqn.invars) - len(cts))
    return *closed_over, *(None if is_zero(ct) else ct for ct in cts)

  call: Any
  debug = prim.traced.jaxpr.debug_info.with_unknown_names()
  with config.custom_jvp3(False), config.custom_vjp3(False):
    if isinstance(prim, hijax.CustomJVPTraced):
      call = custom_derivatives.custom_jvp(primal)
      call.defjvp(jvp, symbolic_zeros=True)
    else:
      call = custom_derivatives.custom_vjp(primal)
      call.defvjp(fwd, Delegate(bwd), symbolic_zeros=True)
    return pe.trace_to_jaxpr_nocache(call, ft.flatten_args(*prim.in_avals_flat), debug)[0]
