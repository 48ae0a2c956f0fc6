"""Checks inside `shard_map`, and so inside `pmap`.

Each device starts from an empty error. Their errors leave stacked, and join the
caller's as one report that lists the devices:

  at mapped index 2: division by zero
"""

from __future__ import annotations

import dataclasses
from typing import Any

from jax._src import checkify, config, core, flattree, pjit, shard_map, tree_util, xla_bridge
from jax._src import mesh as mesh_lib
from jax._src.fork.base import structure, vma
from jax._src.fork.checks import arrays, devices, errors, interpreter, nans
from jax._src.fork.checks.context import Context, Result
from jax._src.fork.checks.errors import Enabled
from jax._src.lax import lax
from jax._src.named_sharding import NamedSharding
from jax._src.partition_spec import PartitionSpec


def _shard_map_rule(ctx: Context, error: checkify.Error, enabled: Enabled, *operands: Any,
                    **params: Any) -> Result:
  primitive, (jaxpr,) = shard_map.shard_map_p, structure.jaxprs_in(params)
  bind_params = primitive.get_bind_params(params)
  if interpreter.has_nothing_to_check(enabled, jaxpr):
    return error, list(primitive.bind(*operands, **bind_params))

  mesh, axes, check_vma = params["mesh"], params["newly_manual_axes"], params["check_vma"]
  with (shard_map._extend_axis_env(mesh, axes), config._check_vma(check_vma),
        mesh_lib.use_abstract_mesh(shard_map._as_manual_mesh(mesh, axes))):
    checked = interpreter.checked(jaxpr, ctx.mode, enabled, list(map(ctx.flow.facts, operands)))
  by_device = PartitionSpec(tuple(name for name in mesh.axis_names if name in axes) or None)
  out_specs = (*params["out_specs"], *[by_device] * checked.num_leaves)

  def body(*args: Any) -> Any:
    inner, outs = checked(*args)
    leaves = [lax.expand_dims(vma.vary(x, axes if check_vma else vma.NO_AXES), [0])
              for x in tree_util.tree_leaves(inner)]
    return flattree.flatten([*outs, *leaves]).with_aux(out_specs)

  bind_params |= dict(subfuns=(body,), debug_info=jaxpr.debug_info.with_unknown_names())
  stacked, outs = checked.split(list(primitive.bind(*operands, **bind_params)))
  # Without check_vma, a result may come from one device and lose the others' NaNs.
  ctx.flow.follow(dataclasses.replace(checked.summary, fates=(0,) * len(operands)), operands, outs)
  error = devices.after_shard_map(error, stacked)
  if not errors.reports(stacked)._pred:
    return error, outs
  if xla_bridge.process_count() > 1 and not mesh_lib.get_abstract_mesh().manual_axes:
    # So that one process can read the error, and not wait for the others to do so.
    everywhere = NamedSharding(mesh, PartitionSpec())
    stacked = tree_util.tree_map(
        lambda x: pjit.with_sharding_constraint(arrays.replicated(x), everywhere), stacked)
  failed = arrays.any_of(errors.has_failed(stacked))
  return errors.assert_func(ctx, error, failed,
                            errors.DeviceErrors(checkify.get_traceback(), stacked)), outs

checkify.error_checks[shard_map.shard_map_p] = _shard_map_rule


def _reshard_rule(ctx: Context, error: checkify.Error, enabled: Enabled, x: Any,
                  **params: Any) -> Result:
  """This may complete a sum between devices, whose terms could not be checked."""
  out = pjit.reshard_p.bind(x, **params)
  if arrays.is_partial(core.typeof(x)):
    return nans.check(ctx, error, enabled, pjit.reshard_p.name, [out]), out
  if arrays.inexact([x]) and arrays.inexact([out]):
    ctx.flow.learn(out, ctx.flow.facts(x))
    ctx.flow.carries([x], [out])
  return error, out

checkify.error_checks[pjit.reshard_p] = _reshard_rule
