"""What the elements of a batch share while their loop is reversed.

They take different numbers of steps, but follow one schedule and share one budget. An element
that is idle gets a zero cotangent. Zero times an infinite slope is NaN, so it must be
linearized at a point that the loop really passed: its first state, or if it takes no step,
that of an element which does.

  jax.grad(lambda x: jax.vmap(lambda x: lax.while_loop(lambda y: y > 2, jnp.sqrt, x))(x).sum())

A loop that was batched before it was differentiated has a predicate with *batch axes*, which are
the leading axes of each carry too.

If the body has a collective over the batch, the active elements read the idle ones. Those then
keep their last state, as in the primal pass, and receive cotangents.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import core, custom_batching, custom_derivatives, dtypes, lax, mesh
from jax._src import numpy as jnp
from jax._src.fork.autodiff import batch_history, replay
from jax._src.fork.base import structure, vma
from jax._src.interpreters import batching
from jax._src.lax import eval_jaxpr
from jax._src.typing import Array

RESTARTS = ("under vmap if its test has a collective and yet differs between elements, since one "
            "that has stopped may start again. Reduce the test over the batch, with lax.pmax.")


def where(mask: Array, xs: Sequence[Any], ys: Sequence[Any]) -> list[Any]:
  """Chooses for each element. The axes of `mask` are the leading ones of the arrays."""
  if not mask.shape:
    return [lax.select(mask, x, y) for x, y in zip(xs, ys, strict=True)]
  return [jnp.where(lax.expand_dims(mask, range(mask.ndim, np.ndim(x))), x, y)
          for x, y in zip(xs, ys, strict=True)]


@custom_batching.custom_vmap
def longest(count: Array) -> Array:
  """The largest count under every `vmap` to come."""
  return count


@longest.def_vmap
def _(size: int, batched: Sequence[bool], counts: Array) -> tuple[Array, bool]:
  return longest(counts.max(initial=0)), False


def are_coupled(jaxpr: core.Jaxpr) -> bool:
  """Whether it has, or had, a collective over the axis of a `vmap`."""
  names = vma.named_in(jaxpr.effects) - set(mesh.get_abstract_mesh().manual_axes)
  return bool(names) or batch_history.had_collectives(jaxpr)


def checked_count(test: core.Jaxpr, count: Array) -> Array:
  """`count`, which no `vmap` may batch if the others can make a finished element go on."""
  return _shared(count) if are_coupled(test) else count


@custom_batching.custom_vmap
def _shared(count: Array) -> Array:
  return count


@_shared.def_vmap
def _(size: int, batched: Sequence[bool], count: Array) -> Any:
  raise ValueError(f"{replay.REFUSAL} {RESTARTS}")


def borrowing(active: Array, x: Any, axes: Sequence[int | None]) -> Any:
  """`x`, with the first active element in place of the others.

  `axes` gives the axis of `x` for each axis of `active`, or None if `x` is shared along it.
  """
  own = [axis for axis in axes if axis is not None]
  if not own or not active.size or dtypes.issubdtype(x.dtype, dtypes.extended):
    return x

  def aligned(mask: Any) -> Array:
    mask = mask.any([i for i, axis in enumerate(axes) if axis is None])
    return lax.expand_dims(mask.transpose(np.argsort(own)),
                           [axis for axis in range(x.ndim) if axis not in own])

  # By reductions, since a batch axis may be sharded and cannot be indexed then.
  rank = sum(lax.expand_dims(jnp.arange(size, dtype=np.int32),
                             [j for j in range(active.ndim) if j != i])
             * math.prod(active.shape[i + 1:]) for i, size in enumerate(active.shape))
  first = rank == jnp.where(active, rank, active.size - 1).min()
  lent = jnp.where(aligned(first), x, lax.full_like(x, 0)).sum(own, dtype=x.dtype, keepdims=True)
  return jnp.where(aligned(active), x, lax.stop_gradient(lent))


@custom_derivatives.custom_jvp
def borrowing_later(active: Array, values: list[Any]) -> list[Any]:
  """The identity, which becomes `borrowing` under every `vmap` to come."""
  return _borrowing_later(active, values)


@borrowing_later.defjvp
def _(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
  return borrowing_later(*primals), tangents[1]


@custom_batching.custom_vmap
def _borrowing_later(active: Array, values: list[Any]) -> list[Any]:
  return values


@_borrowing_later.def_vmap
def _(size: int, batched: Sequence[Any], active: Array, values: list[Any]) -> tuple[Any, Any]:
  if batched[0]:
    values = [borrowing(active, x, [0 if its else None]) for x, its in zip(values, batched[1])]
    active = active.any()
  return borrowing_later(active, values), batched[1]


@dataclasses.dataclass(eq=False)
class _Sizing:
  trace: Callable[[core.DimSize], core.Jaxpr]
  made: core.Jaxpr  # If the call holds another jaxpr, that has been transformed.
  primals: int

  def __repr__(self) -> str:
    return "by batch"


sized_call_p = eval_jaxpr.create_call_primitive("reversed_while")
structure.ROWS[sized_call_p.name] = structure.call("call_jaxpr")


def sized_call(trace: Callable[[core.DimSize], core.Jaxpr], primals: Sequence[Any],
               cotangents: Sequence[Any]) -> list[Any]:
  """Calls `trace(1)`. A `vmap` over `primals` calls `trace(size)`, which stores less for each."""
  jaxpr = trace(1)
  return sized_call_p.bind(*primals, *cotangents, call_jaxpr=jaxpr,
                           sizing=_Sizing(trace, jaxpr, len(primals)))


def _batch(axis_data: Any, args: Sequence[Any], dims: Sequence[int | None], *,
           call_jaxpr: core.Jaxpr, sizing: _Sizing) -> tuple[list[Any], Sequence[int | None]]:
  is_fresh = call_jaxpr is sizing.made
  size = axis_data.size if any(dim is not None for dim in dims[:sizing.primals]) else 1

  @functools.cache
  def batched(elements: core.DimSize) -> tuple[core.Jaxpr, Sequence[int | None]]:
    jaxpr = sizing.trace(elements * size) if is_fresh and elements * size != 1 else call_jaxpr
    return batching.batch_jaxpr2(jaxpr, axis_data, tuple(dims))

  outs = sized_call(lambda elements: batched(elements)[0], args[:sizing.primals],
                    args[sizing.primals:])
  return outs, batched(1)[1]

batching.fancy_primitive_batchers[sized_call_p] = _batch
