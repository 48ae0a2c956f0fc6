"""Gives the operands of an elementwise function one sharding, as arithmetic does.

On an explicit mesh `x + y` takes a sharded x and a replicated y, but `select` and the
carry of a loop demand equal shardings:

  jnp.where(sharded > 0, sharded, replicated)
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import core
from jax._src.fork.base.hooks import inside_its_jit
from jax._src.lax import lax
from jax._src.named_sharding import NamedSharding
from jax._src.typing import Array


def sharded_alike(*operands: Any) -> list[Any]:
  """Each operand keeps its shape, and is split along an axis if another one is."""
  avals = [core.typeof(x) for x in operands]
  splits = {axis: (name, aval.sharding.mesh) for aval in avals
            for axis, name in enumerate(aval.sharding.spec.partitions, -aval.ndim) if name}

  def split(x: Any, aval: core.ShapedArray) -> Any:
    names, sharding = list(aval.sharding.spec.partitions), aval.sharding
    for axis, (name, mesh) in splits.items():
      if -axis <= aval.ndim and not names[axis] and not core.definitely_equal(aval.shape[axis], 1):
        names[axis] = name
        sharding = NamedSharding(mesh, sharding.spec.update(partitions=names))
    return x if sharding is aval.sharding else lax.broadcast_to(x, aval.shape, sharding)

  return list(map(split, operands, avals))


def _where(stock: Callable[..., Array]) -> Callable[..., Array]:
  @functools.wraps(stock)
  def where(condition: Any, x: Any, y: Any) -> Array:
    operands = [condition, x, y]
    # Stock broadcasts the shardings only along with the shapes.
    placed = {i: aval for i, operand in enumerate(operands) if isinstance(operand, Array)
              and (aval := core.typeof(operand)).shape and aval.sharding.mesh._any_axis_explicit}
    if len({aval.shape for aval in placed.values()}) == 1:
      for i, operand in zip(placed, sharded_alike(*(operands[i] for i in placed))):
        operands[i] = operand
      # It cannot broadcast a scalar against a reduced array either.
      for like in map(core.typeof, [operands[i] for i in reversed(placed)]):
        if like.sharding.spec.reduced:
          operands = [operand if np.ndim(operand) else
                      lax.broadcast_in_dim(operand, like.shape, (), out_sharding=like.sharding)
                      for operand in operands]
    return stock(*operands)

  return where


def where_across_shardings(stock: Callable[..., Array]) -> Callable[..., Array]:
  return inside_its_jit(_where, stock)
