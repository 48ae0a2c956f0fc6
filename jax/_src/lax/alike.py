"""Gives the operands of an elementwise function one sharding, as arithmetic does.

On an explicit mesh `x + y` takes a sharded x and a replicated y, but `select` and the
carry of a loop demand equal shardings:

  jnp.where(sharded > 0, sharded, replicated)
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jax._src import core, traceback_util
from jax._src.inside_jit import inside_its_jit
from jax._src.lax import lax
from jax._src.typing import Array

traceback_util.register_exclusion(__file__)


def sharded_alike(*operands: Any) -> list[Any]:
  """Each operand keeps its shape, and is split as the result is along the axes that it has."""
  avals = [core.typeof(x) for x in operands]
  if not any(any(aval.sharding.spec.partitions) for aval in avals):
    return list(operands)
  result = lax.broadcast_shardings(*avals)

  def split(x: Any, aval: core.ShapedArray) -> Any:
    shared = result.spec.partitions[len(result.spec.partitions) - aval.ndim:]
    axes = tuple(None if core.definitely_equal(size, 1) else axis
                 for size, axis in zip(aval.shape, shared))
    if not any(axes) or axes == aval.sharding.spec.partitions:
      return x
    return lax.broadcast_to(x, aval.shape, result.update(spec=result.spec.update(partitions=axes)))

  return list(map(split, operands, avals))


def _where(stock: Callable[..., Array]) -> Callable[..., Array]:
  @functools.wraps(stock)
  def where(condition: Any, x: Any, y: Any) -> Array:
    if all(isinstance(operand, (Array, core.Tracer)) for operand in (condition, x, y)):
      condition, x, y = sharded_alike(condition, x, y)
    return stock(condition, x, y)

  return where


def where_across_shardings(stock: Callable[..., Array]) -> Callable[..., Array]:
  return inside_its_jit(_where, stock)
