"""Reverse mode through `custom_vmap`, which keeps the user's rule in both passes.

  jax.vmap(jax.grad(jax.custom_batching.sequential_vmap(jnp.sin)))(xs)

Stock's JVP is one call that gives primals and tangents, and reverse mode must part them. The
primals are that call's results for zero tangents. Its transpose is a new `custom_vmap`, whose
rule transposes the batched call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import ad_util, api, core, custom_batching, tree_util, util
from jax._src.fork.autodiff import replay
from jax._src.fork.base import jaxprs
from jax._src.interpreters import ad, batching
from jax._src.interpreters import partial_eval as pe

_primitive = custom_batching.custom_vmap_p


def _copies(params: dict[str, Any]) -> int:
  """How often the user's arguments occur. Each JVP doubles them."""
  tree, copies = params["in_tree"], 1
  while (halves := tree.children())[0] == halves[1]:
    tree, copies = halves[0], 2 * copies
  return copies


def _unknown_outputs(params: dict[str, Any], unknown: Sequence[bool]) -> list[bool]:
  """Only a JVP is parted, between primals and tangents. All else is stock's: all or nothing."""
  call = params["call"]
  if (any(unknown) and _copies(params) > 1 and not any(unknown[:len(unknown) // 2])
      and not replay.lasting_effects(call)):
    return list(pe.partial_eval_jaxpr_nounits(call, unknown, False)[2])
  return [any(unknown)] * len(call.outvars)


def _batched_call(params: dict[str, Any], size: int, batched: Sequence[bool],
                  args: Sequence[Any]) -> list[Any]:
  """Applies the rule. Stock's JVP of it needs a primal and its tangents to be batched alike."""
  period = len(args) // _copies(params)
  alike = [any(batched[i % period::period]) for i in range(len(args))]
  args = [_stacked(x, size) if now and not was else x for x, was, now in zip(args, batched, alike)]
  return api.vmap(functools.partial(_primitive.bind, **params),
                  tuple(0 if x else None for x in alike), axis_size=size)(*args)


def _stacked(x: Any, size: int) -> Any:
  return batching.broadcast(x, size, 0, None)


def _with_rule(plain: Callable[..., Any], batched_form: Callable[..., Any], *args: Any) -> Any:
  f = custom_batching.custom_vmap(plain)

  @f.def_vmap
  def _(size: int, batched: Any, *args: Any) -> Any:
    # Stock's JVP asks with nothing batched, if only tangents are.
    is_batched = any(tree_util.tree_leaves(batched))
    out = batched_form(size, batched, *args) if is_batched else plain(*args)
    return out, [is_batched] * len(out)

  return f(*args)


def _known_results(params: dict[str, Any], unknown: Sequence[bool], *known: Any) -> list[Any]:
  call = params["call"]
  types = util.partition_list(unknown, call.in_avals)[1]
  wanted = lambda results: util.partition_list(_unknown_outputs(params, unknown), results)[0]
  filled = lambda known: util.merge_lists(unknown, known, list(map(ad_util.zeros_like_aval, types)))

  def batched_form(size: int, batched: Any, known: Sequence[Any]) -> list[Any]:
    flags = util.merge_lists(unknown, batched[0], [False] * len(types))
    return wanted(_batched_call(params, size, flags, filled(known)))

  def plain(known: Sequence[Any]) -> list[Any]:
    primal, _, outputs, _ = pe.partial_eval_jaxpr_nounits(call, unknown, False)
    return core.jaxpr_as_fun(primal)(*known)[:list(outputs).count(False)]

  return _with_rule(plain, batched_form, list(known))


def _partial_eval(trace: pe.JaxprTrace, *tracers: Any, **params: Any) -> list[Any]:
  unknown = [not t.pval.is_known() for t in tracers]
  staged = trace.default_process_primitive(_primitive, tracers, params)
  if not any(unknown) or all(outputs := _unknown_outputs(params, unknown)):
    return staged
  known = [t.pval.get_known() for t in util.partition_list(unknown, tracers)[0]]
  return util.merge_lists(outputs, _known_results(params, unknown, *known),
                          util.partition_list(outputs, staged)[1])


def _partial_eval_for_remat(saveable: Any, unknown: Sequence[bool], instantiated: Sequence[bool],
                            eqn: core.JaxprEqn) -> Any:
  outputs = _unknown_outputs(eqn.params, unknown)
  if not any(unknown):
    policy = pe.ensure_enum(saveable(eqn.primitive, *[x.aval for x in eqn.invars], **eqn.params))
    if policy is not pe.Recompute or not all(isinstance(e, replay.HARMLESS) for e in eqn.effects):
      return eqn, None, outputs, outputs, []
  needed = [x for x, has in zip(eqn.invars, instantiated) if isinstance(x, core.Var) and not has]
  known = None if any(unknown) else eqn
  if any(unknown) and not all(outputs):
    inputs = util.partition_list(unknown, eqn.invars)[0]
    jaxpr = jaxprs.trace_like(
        eqn.params["call"], functools.partial(_known_results, eqn.params, unknown),
        [x.aval for x in inputs])
    known = eqn.replace(primitive=core.eval_jaxpr_p, params=dict(call_jaxpr=jaxpr), invars=inputs,
                        outvars=util.partition_list(outputs, eqn.outvars)[0])
  return known, eqn, outputs, [True] * len(outputs), needed


def _transpose(cotangents: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
  call = replay.silenced(params["call"])
  linear = [ad.is_undefined_primal(x) for x in args]
  has_cotangent = [type(ct) is not ad.Zero for ct in cotangents]
  known, unknown = util.partition_list(linear, args)

  def transposed(f: Callable[..., Any], zeros: Sequence[Any], known: Sequence[Any],
                 cotangents: list[Any]) -> list[Any]:
    def linear_part(*unknown: Any) -> list[Any]:
      return util.partition_list(has_cotangent, f(util.merge_lists(linear, known, unknown)))[1]
    return list(api.linear_transpose(linear_part, *zeros)(cotangents))

  zeros = lambda: [ad_util.zeros_like_aval(x.aval) for x in unknown]

  def plain(known: Sequence[Any], cotangents: list[Any]) -> list[Any]:
    return transposed(lambda args: core.jaxpr_as_fun(call)(*args), zeros(), known, cotangents)

  def batched_form(size: int, batched: Any, known: Sequence[Any], cotangents: list[Any]) -> Any:
    flags = util.merge_lists(linear, batched[0], [True] * len(unknown))
    given = [ct if its else _stacked(ct, size) for ct, its in zip(cotangents, batched[1])]
    return transposed(functools.partial(_batched_call, params, size, flags),
                      [_stacked(x, size) for x in zeros()], known, given)

  found = _with_rule(plain, batched_form, known, util.partition_list(has_cotangent, cotangents)[1])
  return util.merge_lists(linear, [None] * len(known), found)


pe.custom_partial_eval_rules[_primitive] = _partial_eval
pe.partial_eval_jaxpr_custom_rules[_primitive] = _partial_eval_for_remat
ad.primitive_transposes[_primitive] = _transpose
