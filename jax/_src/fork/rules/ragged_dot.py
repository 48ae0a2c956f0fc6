"""`ragged_dot_general` is transposed in all three modes, and batched over any axes.

  jax.hessian(lambda w: (lax.ragged_dot(x, w, sizes) ** 2).sum())
  jax.vmap(lax.ragged_dot, (0, None, None))

Each rule binds the same primitive again, so none makes the groups dense.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import core
from jax._src.interpreters import ad, batching
from jax._src.typing import Array

Rule = Callable[..., Any]


def transposing_every_mode(stock: Rule) -> Rule:
  """Stock transposes only if the ragged axis is neither summed nor a batch axis."""
  def rule(cotangent: Any, x: Any, y: Any, group_sizes: Array, **params: Any) -> Any:
    from jax._src.lax import lax  # It imports this module.

    dims = params["ragged_dot_dimension_numbers"]
    if dims.rhs_group_dimensions or params["group_offset"] is not None:
      return stock(cotangent, x, y, group_sizes, **params)
    side = 0 if ad.is_undefined_primal(x) else 1
    aval, other = (x, y)[side].aval.to_ct_aval(), (y, x)[side]
    if isinstance(cotangent, ad.Zero):
      return None, None, None

    # The axes of each operand in the order: batch, summed, kept.
    summed, batch = dims.dot_dimension_numbers
    own_order, other_order = (
        [*batch[i], *summed[i], *lax.remaining(range(rank), batch[i], summed[i])]
        for i, rank in [(side, aval.ndim), (1 - side, np.ndim(other))])
    ragged = [*batch[0], *summed[0]].index(dims.lhs_ragged_dimensions[0])
    n_batch, n_shared = len(batch[0]), len(batch[0]) + len(summed[0])
    n_kept = len(other_order) - n_shared
    # Those of the cotangent: the groups if the ragged axis is summed, batch, kept of x, kept of y.
    n_groups = int(ragged >= n_batch)
    start = n_groups + n_batch if side == 1 else np.ndim(cotangent) - n_kept
    transposed = lax.RaggedDotDimensionNumbers(
        ((range(n_shared, n_shared + n_kept), range(start, start + n_kept)),
         (range(n_batch), range(n_groups, n_groups + n_batch))), [ragged], range(n_groups))

    spec = aval.sharding.spec
    result = lax.ragged_dot_general(
        lax.transpose(other, other_order), cotangent, group_sizes, transposed,
        precision=params["precision"], preferred_element_type=params["preferred_element_type"],
        out_sharding=aval.sharding.update(
            mesh=core.typeof(cotangent).sharding.mesh,
            spec=spec.update(partitions=[spec.partitions[axis] for axis in own_order])))
    result = lax._convert_element_type(lax.transpose(result, np.argsort(own_order)), aval.dtype,
                                       aval.weak_type)
    return (result, None, None) if side == 0 else (None, result, None)

  return rule


def batching_any_axes(stock: Rule) -> Rule:
  """Stock needs all three operands batched, along their first axes."""
  def rule(axis_data: Any, args: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
    from jax._src.lax import lax

    if all(axis is None for axis in axes):
      return lax.ragged_dot_general_p.bind(*args, **params), None
    if params["group_offset"] is not None:
      return stock(axis_data, args, axes, **params)
    x, y, sizes = (batching.bdim_at_front(arg, axis, axis_data.size, axis_data.explicit_mesh_axis)
                   for arg, axis in zip(args, axes))
    # Sizes that were one vector for all the axes before the ragged one must now name those axes.
    dims = params["ragged_dot_dimension_numbers"]
    (summed, _), (batch, _) = dims.dot_dimension_numbers
    mode, ragged = lax._ragged_dot_mode_and_dim(x.ndim - 1, dims)
    before = lax._ragged_dot_prefix_dims(mode, x.ndim - 1, ragged, batch, summed)
    if before and sizes.ndim == 2:
      shape: core.Shape = (axis_data.size, *(x.shape[1 + axis] for axis in before), sizes.shape[1])
      sizes = lax.broadcast_in_dim(sizes, shape, (0, len(shape) - 1))
    if params.get("reduction_order") is not None:
      return stock(axis_data, (x, y, sizes), (0, 0, 0), **params)

    # Stock's rule drops `out_sharding`, and makes axes of NumPy integers that cannot be lowered.
    shifted = lambda axes: [int(axis) + 1 for axis in axes]
    summed, batch = (list(map(shifted, pair)) for pair in dims.dot_dimension_numbers)
    out_axis = int(mode == lax.RaggedDotMode.RAGGED_CONTRACTING)  # The groups come first.
    if (out_sharding := params["out_sharding"]) is not None:
      out_sharding = batching.get_sharding_for_vmap(axis_data, out_sharding, out_axis)
    dims = lax.RaggedDotDimensionNumbers((summed, [[0, *axes] for axes in batch]),
                                         shifted([ragged]), shifted(dims.rhs_group_dimensions))
    return lax.ragged_dot_general(x, y, sizes, dims, params["precision"],
                                  params["preferred_element_type"], None, out_sharding), out_axis

  return rule
