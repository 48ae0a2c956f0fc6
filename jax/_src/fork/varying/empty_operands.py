"""A shard_map whose operands are all empty makes them in its body instead.

  jax.jit(jax.grad(lambda w: sharded_loss(w, jnp.ones(0))))(1.0)

XLA cannot partition one that has several, and a result that is not empty. Whether the
backward pass of an empty batch is such a one depends on the residuals of each rule in it.
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import config, core
from jax._src import mesh as mesh_lib
from jax._src.fork.base import jaxprs, vma
from jax._src.fork.base.hooks import Function


def _is_empty(aval: core.AbstractValue) -> bool:
  return isinstance(aval, core.ShapedArray) and core.is_empty_shape(aval.shape)


def made_in_body(stock: Function) -> Function:
  @functools.wraps(stock)
  def _shard_map_lowering(ctx: Any, *args: Any, **params: Any) -> Any:
    if len(args) < 2 or not all(map(_is_empty, ctx.avals_in)) or all(map(_is_empty, ctx.avals_out)):
      return stock(ctx, *args, **params)
    from jax._src import shard_map  # It is half initialised when this wraps it.

    jaxpr, mesh, axes = params["jaxpr"], params["mesh"], params["newly_manual_axes"]
    with (shard_map._extend_axis_env(mesh, axes), config._check_vma(params["check_vma"]),
          mesh_lib.use_abstract_mesh(shard_map._as_manual_mesh(mesh, axes))):
      body = jaxprs.trace_like(
          jaxpr, lambda: core.jaxpr_as_fun(jaxpr)(*map(vma.zeros, jaxpr.in_avals)), [])
    return stock(ctx.replace(avals_in=()), **params | dict(jaxpr=body, in_specs=()))
  return _shard_map_lowering
