"""The derivative of `scatter_min` and `scatter_max`, with no hidden NaN or division by zero.

  jax.grad(lambda x: jax.ops.segment_max(x, ids, 2).sum())

Each result takes the mean tangent of the values that tie for it. Stock weighs the
updates instead, and so divides by zero for one that loses and reads a NaN for one
that is dropped.
"""

from collections.abc import Sequence
from typing import Any

from jax._src import ad_util, core
from jax._src.interpreters import ad


def scatter_window(dims: Any, rank: int, updates_shape: core.Shape) -> list[core.DimSize]:
  """The shape of what one index writes. It is 1 along inserted and batching axes."""
  collapsed = {*dims.inserted_window_dims, *dims.operand_batching_dims}
  sizes = (updates_shape[axis] for axis in dims.update_window_dims)
  return [1 if axis in collapsed else next(sizes) for axis in range(rank)]


def gather_of(dims: Any) -> Any:
  """The dimension numbers of the gather that reads where a scatter writes."""
  from jax._src.lax import slicing  # It imports this module.

  return slicing.GatherDimensionNumbers(
      dims.update_window_dims, dims.inserted_window_dims, dims.scatter_dims_to_operand_dims,
      dims.operand_batching_dims, dims.scatter_indices_batching_dims)


def extremal_jvp(primitive: core.Primitive, primals: Sequence[Any], tangents: Sequence[Any],
                 **params: Any) -> tuple[Any, Any]:
  from jax._src.lax import lax, slicing  # They import this module.

  (operand, indices, updates), (operand_dot, _, updates_dot) = primals, tangents
  out = primitive.bind(*primals, **params)
  if isinstance(operand_dot, ad_util.Zero) and isinstance(updates_dot, ad_util.Zero):
    return out, ad_util.p2tz(out)
  dims = params["dimension_numbers"]
  options = {name: params[name] for name in ("indices_are_sorted", "unique_indices", "mode")}

  window = scatter_window(dims, len(out.shape), core.typeof(updates).shape)
  sharding = core.typeof(updates).sharding
  won = lax.eq(updates, slicing.gather(
      out, indices, gather_of(dims), window, fill_value=0, **options,
      out_sharding=sharding if sharding.mesh._any_axis_explicit else None))

  def total_of_winners(x: Any) -> Any:
    return slicing.scatter_add(lax._zeros(out), indices, lax.select(won, x, lax._zeros(x)), dims,
                               out_sharding=params["out_sharding"], **options)

  count = total_of_winners(lax._ones(updates))
  stays = lax.bitwise_or(lax.eq(operand, out), lax.eq(count, lax._zeros(count)))
  total = total_of_winners(ad.instantiate_zeros(updates_dot))
  total = lax.add(total, lax.select(stays, ad.instantiate_zeros(operand_dot), lax._zeros(out)))
  return out, lax.div(total, lax.select(stays, lax.add(count, lax._ones(count)), count))
