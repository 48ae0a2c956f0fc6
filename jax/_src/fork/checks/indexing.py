"""Index checks for gathers, scatters, dynamic slices and refs.

All of them read or write windows of an operand, and share one test: a window that
starts at i is in bounds if 0 <= i <= size - window. Under vmap a scatter gains
batching axes, whose window is 1:

  add = jax.vmap(lambda row, i: row.at[i].add(1))
  checkify.checkify(add, checkify.index_checks)(jnp.ones((2, 3)), jnp.array([0, 3]))
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import checkify, core, dtypes, tree_util
from jax._src.fork.base import hooks, jaxprs
from jax._src.fork.checks import (
  arrays,
  errors,
  index_modes,
  nan_flow,
  nans,
  steps,
  strict,
  with_rules,
  wrapped_indices,
)
from jax._src.fork.checks.context import Context, Result
from jax._src.fork.checks.errors import Enabled
from jax._src.lax import lax, slicing
from jax._src.state import indexing, primitives
from jax._src.typing import Array


@dataclasses.dataclass(frozen=True)
class _Windows:
  """Windows of `size` along `axis`. With `wraps`, a start may count from the end."""
  axis: int
  starts: Any
  size: core.DimSize
  wraps: bool = False

  def outside(self, shape: core.Shape) -> Array | None:
    """Which of them are out of bounds, or None if none can be."""
    length, dtype = shape[self.axis], core.typeof(self.starts).dtype
    first, last = -length if self.wraps else 0, length - self.size
    if not core.is_constant_dim(last) or not core.is_constant_dim(first):
      starts = lax.convert_element_type(self.starts, dtypes.default_int_dtype())
      first, last = (lax.convert_element_type(core.dimension_as_value(i), starts.dtype)
                     for i in (first, last))
      return lax.bitwise_or(lax.lt(starts, first), lax.gt(starts, last))
    if (value := arrays.constant(self.starts)) is not None and first <= int(value) <= last:
      return None
    limits = dtypes.iinfo(dtype)  # A narrow index type may not hold the size of the axis.
    if last < limits.min:
      return lax.full_like(self.starts, True, bool)
    return lax.bitwise_or(lax.lt(self.starts, arrays.scalar(self.starts, max(first, limits.min))),
                          lax.gt(self.starts, arrays.scalar(self.starts, min(last, limits.max))))


def _is_checked(enabled: Enabled) -> bool:
  return checkify.OOBError in enabled and not index_modes.any_index.value


def _int32(x: Any) -> Array:
  return lax.convert_element_type(core.dimension_as_value(x) if core.is_dim(x) else x, np.int32)


def _first_outside(shape: core.Shape, found: Sequence[tuple[_Windows, Array]]) -> Array:
  """The index, axis and size to report: the first window, and in it the first axis."""
  best = None
  position: Any
  for windows, outside in found:
    starts, position = arrays.replicated(windows.starts), np.int32(0)
    if np.ndim(starts):
      flat = functools.partial(lax.reshape, new_sizes=(np.size(starts),))
      position = lax.argmax(flat(arrays.replicated(outside)), 0, np.int32)
      starts = slicing.dynamic_index_in_dim(flat(starts), position, keepdims=False,
                                            allow_negative_indices=False)
    payload = lax.concatenate([lax.reshape(_int32(x), (1,))
                               for x in (starts, windows.axis, shape[windows.axis])], 0)
    if len(found) == 1:
      return payload
    position = lax.select(arrays.any_of(outside), position, np.int32(np.iinfo(np.int32).max))
    if best is not None:
      payload = lax.select(lax.lt(position, best[0]), payload, best[1])
      position = lax.min(position, best[0])
    best = position, payload
  return payload


class UnplacedOOBError(checkify.OOBError):
  """What a screening knows, which does not look for the index."""

  def __init__(self, traceback_info: Any, primitive_name: str, operand_shape: core.Shape):
    super().__init__(traceback_info, primitive_name, operand_shape, None)

  def tree_flatten(self) -> tuple[list[Any], Any]:
    return [], (self.traceback_info, self.prim, self.operand_shape)

  @classmethod
  def tree_unflatten(cls, metadata: Any, payload: Any) -> UnplacedOOBError:
    return cls(*metadata)

  def get_effect_type(self) -> Any:
    return errors.effect_of(checkify.OOBError, [])

  def __str__(self) -> str:
    return (f"out-of-bounds indexing for array of shape {self.operand_shape}: the index depends "
            "on how the compiled code rounds, and was in bounds when it was computed again.")


class WrappedOOBError(checkify.OOBError):
  """Of an index that JAX has counted from the end. Stock's words come first."""

  @steps.naming_steps
  def __str__(self) -> str:
    index, _, size = map(int, self._payload)
    stock = str(checkify.OOBError(None, self.prim, self.operand_shape, self._payload))
    return f"{stock}It was given as {index - size}." if index < 0 else stock


def _check(primitive: core.Primitive, ctx: Context, error: checkify.Error, shape: core.Shape,
           along_axes: Sequence[_Windows], indices: Sequence[Any] = ()) -> checkify.Error:
  """`indices` are the operands that the windows' starts were taken from."""
  found = [(windows, outside) for windows in along_axes
           if arrays.is_kind(windows.starts, np.integer)
           and (outside := windows.outside(shape)) is not None]
  if not found:
    return error
  failed = arrays.either(arrays.any_of(outside) for _, outside in found)
  if ctx.screening:
    return errors.assert_func(ctx, error, failed, UnplacedOOBError(
        checkify.get_traceback(), primitive.name, shape))
  is_wrapped = bool(indices) and wrapped_indices.are_wrapped(ctx.flow, indices)
  report = WrappedOOBError if is_wrapped else checkify.OOBError
  return errors.assert_func(ctx, error, failed, report(
      checkify.get_traceback(), primitive.name, shape, _first_outside(shape, found)))


def _columns(indices: Array, axes: Sequence[int], window: core.Shape) -> list[_Windows]:
  """`indices[..., k]` indexes `axes[k]`."""
  if len(axes) == 1:
    return [_Windows(axes[0], indices, window[axes[0]])]
  indices = arrays.replicated(indices, axis=np.ndim(indices) - 1)
  return [_Windows(axis, slicing.index_in_dim(indices, k, -1), window[axis])
          for k, axis in enumerate(axes)]


def _picked_from(ctx: Context, out: Any, *sources: Any) -> None:
  ctx.flow.learn(out, nan_flow.common(map(ctx.flow.facts, sources)))


def _dynamic_slice_rule(ctx: Context, error: checkify.Error, enabled: Enabled, operand: Array,
                        *starts: Array, **params: Any) -> Result:
  primitive = slicing.dynamic_slice_p
  if _is_checked(enabled):
    error = _check(primitive, ctx, error, np.shape(operand), list(
        map(_Windows, range(len(starts)), starts, params["slice_sizes"])), starts)
  _picked_from(ctx, out := primitive.bind(operand, *starts, **params), operand)
  return error, out

checkify.error_checks[slicing.dynamic_slice_p] = _dynamic_slice_rule


def _dynamic_update_slice_rule(ctx: Context, error: checkify.Error, enabled: Enabled,
                               operand: Array, update: Array, *starts: Array) -> Result:
  primitive = slicing.dynamic_update_slice_p
  if _is_checked(enabled):
    error = _check(primitive, ctx, error, np.shape(operand), list(
        map(_Windows, range(len(starts)), starts, np.shape(update))), starts)
  _picked_from(ctx, out := primitive.bind(operand, update, *starts), operand, update)
  return error, out

checkify.error_checks[slicing.dynamic_update_slice_p] = _dynamic_update_slice_rule


def _gather_rule(ctx: Context, error: checkify.Error, enabled: Enabled, operand: Array,
                 indices: Array, **params: Any) -> Result:
  if _is_checked(enabled):
    error = _check(slicing.gather_p, ctx, error, np.shape(operand), _columns(
        indices, params["dimension_numbers"].start_index_map, params["slice_sizes"]), [indices])
  out = slicing.gather_p.bind(operand, indices, **params)
  if _is_checked(enabled) or params["mode"] != slicing.GatherScatterMode.FILL_OR_DROP:
    _picked_from(ctx, out, operand)
  return error, out

checkify.error_checks[slicing.gather_p] = _gather_rule


def _scatter_rule(primitive: core.Primitive, ctx: Context, error: checkify.Error,
                  enabled: Enabled, operand: Array, indices: Array, updates: Array,
                  **params: Any) -> Result:
  if _is_checked(enabled):
    dims, shape = params["dimension_numbers"], np.shape(operand)
    window = with_rules.scatter_window(dims, len(shape), np.shape(updates))
    error = _check(primitive, ctx, error, shape,
                   _columns(indices, dims.scatter_dims_to_operand_dims, window), [indices])
  operands = operand, indices, updates
  out = primitive.bind(*operands, **params)
  if primitive in _ARITHMETIC_SCATTERS:
    if arrays.is_kind(out, np.floating):  # An update that is dropped fails the index check.
      ctx.flow.carries([operand, updates] if _is_checked(enabled) else [operand], [out])
    error = nans.check(ctx, error, enabled, primitive.name, [out])
    error = strict.check_overflow(ctx, error, enabled, primitive, operands, out, params)
  elif primitive is slicing.scatter_p and params["update_jaxpr"] is not None:  # `.at[].apply`
    error = nans.check(ctx, error, enabled, primitive.name, [out], unless_in=[operand])
  else:
    _picked_from(ctx, out, operand, updates)
    return error, out
  return strict.check_infs(ctx, error, enabled, primitive.name, operands, [out]), out

_ARITHMETIC_SCATTERS = (slicing.scatter_add_p, slicing.scatter_sub_p, slicing.scatter_mul_p)
_SCATTERS = (*_ARITHMETIC_SCATTERS, slicing.scatter_p, slicing.scatter_min_p, slicing.scatter_max_p)
for _primitive in _SCATTERS:
  checkify.error_checks[_primitive] = functools.partial(_scatter_rule, _primitive)


def _ref_windows(axis: int, index: Any) -> _Windows:
  if isinstance(index, indexing.Slice):
    # A static slice was validated when it was made, and a dynamic size is padded by design.
    if core.is_dim(index.start) or index.is_dynamic_size:
      return _Windows(axis, np.int32(0), 0)
    return _Windows(axis, index.start, (index.size - 1) * index.stride + 1, wraps=True)
  return _Windows(axis, index, 1, wraps=True)


def _ref_rule(primitive: core.Primitive, ctx: Context, error: checkify.Error, enabled: Enabled,
              ref: Any, *args: Any, tree: Any, **params: Any) -> Result:
  values, indices = args[:len(args) - tree.num_leaves], args[len(args) - tree.num_leaves:]
  for view in tree_util.tree_unflatten(tree, indices) if _is_checked(enabled) else ():
    if isinstance(view, indexing.NDIndexer):
      error = _check(primitive, ctx, error, view.shape,
                     [_ref_windows(*each) for each in enumerate(view.indices)])
  if primitive is not primitives.addupdate_p or not (
      {checkify.NaNError, *strict.inf_checks, *strict.overflow_checks} & set(enabled)):
    return error, primitive.bind(ref, *args, tree=tree, **params)

  read = functools.partial(primitives.get_p.bind, ref, *indices, tree=tree)
  before, out, after = read(), primitive.bind(ref, *args, tree=tree, **params), read()
  error = nans.check(ctx, error, enabled, primitive.name, [after])
  error = strict.check_infs(ctx, error, enabled, primitive.name, [before, *values], [after])
  if arrays.is_kind(after, np.signedinteger):
    error = strict.check_overflow(ctx, error, enabled, lax.add_p, [before, *values],
                                  lax.add(before, *values), {})
  return error, out

_REF_ACCESSES = primitives.get_p, primitives.swap_p, primitives.addupdate_p
for _primitive in _REF_ACCESSES:
  checkify.error_checks[_primitive] = functools.partial(_ref_rule, _primitive)


def _has_computed_index(eqn: core.JaxprEqn) -> bool:
  if eqn.primitive in _REF_ACCESSES:
    indices = eqn.invars[len(eqn.invars) - eqn.params["tree"].num_leaves:]
  elif eqn.primitive in (slicing.gather_p, *_SCATTERS):
    indices = eqn.invars[1:2]
  else:
    arrays_first = {slicing.dynamic_slice_p: 1, slicing.dynamic_update_slice_p: 2}
    indices = eqn.invars[arrays_first.get(eqn.primitive, len(eqn.invars)):]
  return any(isinstance(index, core.Var) for index in indices)


def warn_if_unchecked(primitive: core.Primitive, enabled: Enabled,
                      bodies: Sequence[core.Jaxpr]) -> None:
  """For jaxprs that run without checks. Unlike a NaN, a bad index does not show in the result."""
  if _is_checked(enabled) and any(_has_computed_index(eqn) for body in bodies
                                  for eqn in jaxprs.equations(body)):
    hooks.warn(f"checkify cannot check the indices inside {primitive}. Check them before the "
               "call, with checkify.check.")
