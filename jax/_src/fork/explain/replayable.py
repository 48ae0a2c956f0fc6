"""Makes an operation safe to run again, piece by piece and on one device.

A replayable jaxpr has no calls, side effects, Refs or shardings, and neither have the jaxprs
of its loops and branches. A shard_map becomes a vmap over each mesh axis.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from jax._src import (
  ad_checkpoint,
  ad_util,
  api,
  callback,
  core,
  dispatch,
  effects,
  lax,
  pjit,
  shard_map,
  source_info_util,
  xla_bridge,
)
from jax._src import flattree as ft
from jax._src import numpy as jnp
from jax._src.fork.base import jaxprs, structure
from jax._src.fork.explain import graph, notes, with_varying
from jax._src.interpreters import partial_eval as pe
from jax._src.lax import parallel
from jax._src.sharding import Sharding
from jax._src.state import discharge, types
from jax._src.state import primitives as refs

Params = dict[str, Any]

_IDENTITIES = frozenset({
    dispatch.device_put_p, pjit.layout_constraint_p, ad_checkpoint.name_p,
    lax.optimization_barrier_p, parallel.preduced_p, core.pvary_p, core.reduced_vary_cast_p,
    pjit.relayout_p, pjit.reshard_p, with_varying.retag_p, pjit.sharding_constraint_p,
    ad_util.stop_gradient_p, parallel.vary_unreduced_cast_p, refs.with_memory_space_constraint_p})


class Unrepeatable(Exception):
  """The result of an operation is needed, was not recorded, and cannot be had again."""

  def __init__(self, primitive: core.Primitive, source: source_info_util.SourceInfo, reason: str):
    self.primitive, self.source, self.reason = primitive, source, reason


def must_be_opened(primitive: core.Primitive, params: Params) -> bool:
  return primitive in _IDENTITIES or primitive in _RULES or isinstance(
      structure.of(primitive, params), (structure.Call, structure.Branches, structure.Loop))


def _acts(eqn: core.JaxprEqn) -> bool:
  """Whether it has an effect on the world, other than through a jaxpr that it calls."""
  inner = (effects.JaxprInputEffect, core.NamedAxisEffect, core.InternalMutableArrayEffect)
  return (any(not isinstance(effect, inner) for effect in eqn.effects)
          and not must_be_opened(eqn.primitive, eqn.params))


def _is_used(eqn: core.JaxprEqn) -> bool:
  return any(not isinstance(v, core.DropVar) for v in eqn.outvars)


def needs_no_effects(jaxpr: core.Jaxpr) -> bool:
  """Whether `jaxpr` can do without its side effects, because it uses none of their results."""
  return not jaxpr.effects or not any(_acts(e) and _is_used(e) for e in jaxprs.equations(jaxpr))


def without_shardings(params: Params) -> Params:
  return {key: None if isinstance(x, Sharding) else x for key, x in params.items()}


def _plain_type(aval: Any) -> Any:
  if hasattr(aval, "inner_aval"):
    return aval.update(inner_aval=_plain_type(aval.inner_aval))
  if isinstance(aval, core.ShapedArray):
    return core.ShapedArray(aval.shape, aval.dtype, weak_type=aval.weak_type)
  return aval


def trace(fun: Callable[..., Sequence[Any]], avals: Sequence[Any]) -> core.Jaxpr:
  info = core.DebugInfo("explain_nan", "replay", None, None)
  with graph.without_mesh():
    arguments = ft.flatten_args(*map(_plain_type, avals))
    return pe.trace_to_jaxpr_nocache(lambda *args: list(fun(*args)), arguments, info)[0]


def of_operation(primitive: core.Primitive, params: Params, avals: Sequence[Any],
                 is_ref: Sequence[bool]) -> core.Jaxpr:
  """A replayable jaxpr. It takes the contents of Refs, and returns them after the results."""
  def operation(*args: Any) -> list[Any]:
    args = tuple(core.new_ref(x) if ref else x for x, ref in zip(args, is_ref))
    return _apply(primitive, args, params) + [x[...] for x, ref in zip(args, is_ref) if ref]

  with notes.taking(True):
    jaxpr = trace(operation, avals)
    if jaxpr.effects:
      discharged = discharge.discharge_state(jaxpr)
      jaxpr = trace(functools.partial(_run, discharged), avals)
  return jaxpr


def _run(jaxpr: core.Jaxpr, *args: Any) -> list[Any]:
  return jaxprs.evaluate(jaxpr, args, _step)


def _step(eqn: core.JaxprEqn, operands: list[Any]) -> list[Any]:
  if _acts(eqn) and _is_used(eqn):
    stack = source_info_util.current_name_stack() + eqn.source_info.name_stack
    raise Unrepeatable(eqn.primitive, eqn.source_info.replace(name_stack=stack),
                       "that would repeat its side effect")
  if _acts(eqn) or not (eqn.outvars or eqn.effects):
    return [None] * len(eqn.outvars)
  with jaxprs.context(eqn), graph.without_mesh():
    return _apply(eqn.primitive, operands, eqn.params)


def _call(jaxpr: core.Jaxpr, *args: Any) -> list[Any]:
  return notes.call(_run, jaxpr, *args)


def _apply(primitive: core.Primitive, args: Sequence[Any], params: Params) -> list[Any]:
  if primitive in _IDENTITIES:  # A barrier has no result for a ref.
    return [x for x in args if primitive is not lax.optimization_barrier_p
            or not isinstance(core.typeof(x), types.AbstractRef)]
  if primitive in _RULES:
    return _RULES[primitive](*args, **params)
  match shape := structure.of(primitive, params):
    case structure.Call():
      return _call(shape.jaxpr, *shape.inputs(args))
    case structure.Branches(branches, platforms=platforms) if platforms:
      here = set(xla_bridge.expand_platform_alias(xla_bridge.default_backend()))
      chosen = next(b for b, names in zip(branches, platforms) if names is None or here & {*names})
      return _call(chosen, *args[1:])
    case structure.Branches() | structure.Loop():
      params = params | shape.with_jaxprs(
          *(trace(functools.partial(_run, jaxpr), jaxpr.in_avals) for jaxpr in shape.jaxprs))
  # Each device of a shard_map made its own call.
  if primitive is callback.pure_callback_p and args:
    params = params | dict(vmap_method="broadcast_all",
                           callback=functools.partial(_call_each, params, np.ndim(args[0])))
  elif params.get("vmap_method", "") is None:
    params = params | dict(vmap_method="sequential")
  try:
    return jaxprs.bind(primitive, without_shardings(params), *args)
  except NotImplementedError:
    raise Unrepeatable(primitive, source_info_util.current(),
                       "one device cannot imitate it") from None


def _call_each(params: Params, rank: int, *args: Any) -> list[np.ndarray]:
  """Loops over the leading axes on the host. A loop in the jaxpr would show in the report."""
  operands = list(map(np.asarray, args))
  devices = operands[0].shape[:operands[0].ndim - rank]
  calls = [callback.pure_callback_impl(*(x[at] for x in operands), **params)
           for at in np.ndindex(devices)]
  return [np.stack(ys).reshape(devices + ys[0].shape) for ys in zip(*calls)]


def _run_state(*args: Any, **params: Any) -> list[Any]:
  run = functools.partial(discharge.run_state_p.impl, **params)
  return _call(trace(run, list(map(core.typeof, args))), *args)


def _shard_map(*args: Any, jaxpr: core.Jaxpr, mesh: Any, in_specs: Any, out_specs: Any,
               newly_manual_axes: frozenset[Hashable], **_: Any) -> list[Any]:
  sizes = {name: size for name, size in mesh.shape.items() if name in newly_manual_axes}
  body = functools.partial(_call, jaxpr)
  for name in reversed(sizes):
    body = api.vmap(body, axis_name=name, axis_size=sizes[name])
  with notes.noting(notes.Devices(tuple(sizes))):
    shards = body(*(_split(x, spec, sizes) for x, spec in zip(args, in_specs)))
  return [_join(x, spec, sizes) for x, spec in zip(shards, out_specs)]


def _layout(spec: Any, ndim: int, sizes: dict[Hashable, int]) -> list[list[Hashable]]:
  """The mesh axes that split each dimension."""
  entries = [*spec.partitions, *[None] * ndim][:ndim]
  return [[name for name in (entry if isinstance(entry, tuple) else (entry,)) if name in sizes]
          for entry in entries]


def _unfolded(layout: list[list[Hashable]]) -> list[Hashable]:
  """Labels for the axes of an array, once each dimension is reshaped to (*devices, shard)."""
  return [label for dim, names in enumerate(layout) for label in (*names, ("shard", dim))]


def _split(x: Any, spec: Any, sizes: dict[Hashable, int]) -> Any:
  """From a whole array to one of shape (*mesh, *shard)."""
  layout = _layout(spec, np.ndim(x), sizes)
  shape = sizes | {("shard", dim): n // math.prod(sizes[name] for name in names)
                   for dim, (n, names) in enumerate(zip(np.shape(x), layout))}
  labels = _unfolded(layout)
  copied = [name for name in sizes if name not in labels]
  x = jnp.broadcast_to(lax.reshape(x, [shape[label] for label in labels]),
                       [shape[label] for label in (*copied, *labels)])
  return lax.transpose(x, [[*copied, *labels].index(label) for label in shape])


def _join(x: Any, spec: Any, sizes: dict[Hashable, int]) -> Any:
  shard = x.shape[len(sizes):]
  layout = _layout(spec, len(shard), sizes)
  labels = _unfolded(layout)
  x = x[tuple(slice(None) if name in labels else 0 for name in sizes)]
  present = [name for name in sizes if name in labels] + [("shard", d) for d in range(len(shard))]
  return lax.reshape(lax.transpose(x, [present.index(label) for label in labels]),
                     [n * math.prod(map(sizes.__getitem__, names))
                      for n, names in zip(shard, layout)])


def _ppermute(x: Any, *, axis_name: Any, perm: Sequence[tuple[int, int]]) -> list[Any]:
  """vmap's own rule needs every device to receive."""
  senders = np.full(parallel.axis_size(axis_name), -1, np.int32)
  for sender, receiver in perm:
    senders[receiver] = sender
  source = jnp.asarray(senders)[parallel.axis_index(axis_name)]
  return [jnp.where(source >= 0, _gathered(x, axis_name)[source], lax.full_like(x, 0))]


def _gathered(x: Any, axis_name: Any, axis: int = 0, tiled: bool = False) -> Any:
  return parallel.all_gather(x, axis_name, axis=axis, tiled=tiled)


def _all_gather(x: Any, *, axis_name: Any, all_gather_dimension: int, tiled: bool,
                **_: Any) -> list[Any]:
  return [_gathered(x, axis_name, all_gather_dimension, tiled)]


_RULES: dict[core.Primitive, Callable[..., list[Any]]] = {
    parallel.all_gather_invariant_p: _all_gather,
    parallel.all_gather_reduced_p: _all_gather,
    lax.ppermute_p: _ppermute,
    parallel.psum_invariant_p: lambda *xs, axes: list(parallel.psum(xs, axes)),
    discharge.run_state_p: _run_state,
    shard_map.shard_map_p: _shard_map,
}
