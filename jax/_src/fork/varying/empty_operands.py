"""A shard_map whose operands are all empty is lowered with a spare scalar.

  jax.jit(jax.grad(lambda w: sharded_loss(w, jnp.ones(0))))(1.0)

XLA cannot partition a shard_map with two or more operands, all empty, and a result that is
not. The backward pass of an empty batch is one, unless a rule in it has saved a scalar.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax._src import core
from jax._src.fork.base.hooks import Function
from jax._src.interpreters import mlir
from jax._src.lax import lax
from jax._src.partition_spec import PartitionSpec


def _is_empty(aval: core.AbstractValue) -> bool:
  return isinstance(aval, core.ShapedArray) and core.is_empty_shape(aval.shape)


def _using(spare: core.Var, jaxpr: core.Jaxpr) -> core.Jaxpr:
  """An input that is not used would be dropped, so this one passes a barrier with the results."""
  passed = [core.Var(atom.aval) for atom in (spare, *jaxpr.outvars)]
  barrier = core.new_jaxpr_eqn([spare, *jaxpr.outvars], passed, lax.optimization_barrier_p, {},
                               core.no_effects)
  return jaxpr.replace(invars=[*jaxpr.invars, spare], eqns=[*jaxpr.eqns, barrier],
                       outvars=passed[1:], debug_info=jaxpr.debug_info.with_unknown_names())


def with_spare_scalar(stock: Function) -> Function:
  @functools.wraps(stock)
  def _shard_map_lowering(ctx: Any, *args: Any, **params: Any) -> Any:
    if len(args) < 2 or not all(map(_is_empty, ctx.avals_in)) or all(map(_is_empty, ctx.avals_out)):
      return stock(ctx, *args, **params)
    spare = core.ShapedArray((), np.bool_)
    params["jaxpr"] = _using(core.Var(spare), params["jaxpr"])
    params["in_specs"] = *params["in_specs"], PartitionSpec()
    inner = ctx.replace(avals_in=(*ctx.avals_in, spare))
    outs = stock(inner, *args, mlir.ir_constant(np.False_), **params)
    ctx.set_tokens_out(inner.tokens_out)
    return outs
  return _shard_map_lowering
