"""Index checks for gathers, scatters and dynamic slices.

All of them read or write windows of an operand, and share one test: a window that
starts at i is in bounds if 0 <= i <= size - window. Under vmap a scatter gains
batching axes, whose window is 1:

  add = jax.vmap(lambda row, i: row.at[i].add(1))
  checkify.checkify(add, checkify.index_checks)(jnp.ones((2, 3)), jnp.array([0, 3]))
"""

from __future__ import annotations

import functools
from collections.abc import Sequence, Set
from typing import Any

import numpy as np
from jax._src import checkify, core, source_info_util, traceback_util
from jax._src import numpy as jnp
from jax._src.lax import lax, slicing
from jax._src.typing import Array

source_info_util.register_exclusion(__file__)
traceback_util.register_exclusion(__file__)

Enabled = Set[type[Exception]]


def _vector(values: Sequence[Any], dtype: Any) -> Array:
  # Built from scalars, because checkify's rule for shard_map fails on array constants.
  return lax.concatenate([lax.full((1,), value, dtype) for value in values], 0)


def _check_windows(primitive: core.Primitive, ctx: checkify.CheckifyContext,
                   error: checkify.Error, enabled: Enabled, shape: core.Shape,
                   window: core.Shape, axes: Sequence[int], starts: Any) -> checkify.Error:
  """Checks windows in an array of `shape`. `starts[..., k]` indexes `axes[k]`."""
  if checkify.OOBError not in enabled or (starts := jnp.asarray(starts)).size == 0:
    return error
  # Clamped, because a narrow index type may not hold the size of the axis.
  largest = np.iinfo(starts.dtype).max
  last = [min(shape[axis] - window[axis], largest) for axis in axes]
  outside = (starts < 0) | (starts > lax.expand_dims(
      _vector([max(i, 0) for i in last], starts.dtype), range(starts.ndim - 1)))
  if min(last) < 0:  # An empty axis has no valid index.
    outside |= lax.expand_dims(_vector([i < 0 for i in last], bool), range(starts.ndim - 1))
  payload = checkify.oob_payload(outside, starts, _vector(axes, int), _vector(shape, int))
  report = checkify.OOBError(checkify.get_traceback(), primitive.name, shape, payload)
  return checkify.assert_func(ctx, error, jnp.any(outside), report)


def _dynamic_slice_rule(ctx: checkify.CheckifyContext, error: checkify.Error,
                        enabled: Enabled, operand: Array, *starts: Array,
                        **params: Any) -> tuple[checkify.Error, Array]:
  primitive, shape = slicing.dynamic_slice_p, np.shape(operand)
  error = _check_windows(primitive, ctx, error, enabled, shape, params["slice_sizes"],
                         range(len(shape)), starts)
  return error, primitive.bind(operand, *starts, **params)

checkify.error_checks[slicing.dynamic_slice_p] = _dynamic_slice_rule


def _dynamic_update_slice_rule(ctx: checkify.CheckifyContext, error: checkify.Error,
                               enabled: Enabled, operand: Array, update: Array,
                               *starts: Array) -> tuple[checkify.Error, Array]:
  primitive, shape = slicing.dynamic_update_slice_p, np.shape(operand)
  error = _check_windows(primitive, ctx, error, enabled, shape, np.shape(update),
                         range(len(shape)), starts)
  return error, primitive.bind(operand, update, *starts)

checkify.error_checks[slicing.dynamic_update_slice_p] = _dynamic_update_slice_rule


def _gather_rule(ctx: checkify.CheckifyContext, error: checkify.Error, enabled: Enabled,
                 operand: Array, starts: Array,
                 **params: Any) -> tuple[checkify.Error, Array]:
  error = _check_windows(slicing.gather_p, ctx, error, enabled, np.shape(operand),
                         params["slice_sizes"],
                         params["dimension_numbers"].start_index_map, starts)
  return error, slicing.gather_p.bind(operand, starts, **params)

checkify.error_checks[slicing.gather_p] = _gather_rule


def _scatter_rule(primitive: core.Primitive, ctx: checkify.CheckifyContext,
                  error: checkify.Error, enabled: Enabled, operand: Array, starts: Array,
                  updates: Array, **params: Any) -> tuple[checkify.Error, Array]:
  dims, shape = params["dimension_numbers"], np.shape(operand)
  collapsed = {*dims.inserted_window_dims, *dims.operand_batching_dims}
  sizes = (np.shape(updates)[axis] for axis in dims.update_window_dims)
  window = [1 if axis in collapsed else next(sizes) for axis in range(len(shape))]
  error = _check_windows(primitive, ctx, error, enabled, shape, window,
                         dims.scatter_dims_to_operand_dims, starts)
  out = primitive.bind(operand, starts, updates, **params)
  # Stock looks for NaNs in any scatter, but only along with index checks. Those
  # that do arithmetic can make one, so they are always looked at.
  if primitive in _ARITHMETIC_SCATTERS or checkify.OOBError in enabled:
    error = checkify.check_nans(primitive, ctx, error, enabled, out)
  return error, out

_ARITHMETIC_SCATTERS = (slicing.scatter_add_p, slicing.scatter_sub_p, slicing.scatter_mul_p)
for _primitive in (*_ARITHMETIC_SCATTERS, slicing.scatter_p, slicing.scatter_min_p,
                   slicing.scatter_max_p):
  checkify.error_checks[_primitive] = functools.partial(_scatter_rule, _primitive)
