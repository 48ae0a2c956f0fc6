"""Small tests on arrays and jaxprs, which work for any dtype and sharding."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from jax._src import ad_util, core, dtypes, effects, literals, pjit, util
from jax._src.fork.base import jaxprs, releases, structure, vma
from jax._src.fork.checks import tracing
from jax._src.interpreters import batching, mlir
from jax._src.lax import lax
from jax._src.typing import Array


def is_kind(x: Any, kind: Any) -> bool:
  """Whether `x` is an array with a dtype of this kind, and elements that can be read."""
  aval = core.typeof(x)
  return (isinstance(aval, core.ShapedArray) and dtypes.issubdtype(aval.dtype, kind)
          and not core.is_empty_shape(aval.shape)
          and not is_partial(aval))


def is_partial(aval: core.ShapedArray) -> bool:
  """Few operations accept a sum that is pending between devices, or its dual."""
  spec = aval.sharding.spec
  return bool(aval.mat.unreduced or aval.mat.reduced or spec.unreduced or spec.reduced)


def inexact(xs: Iterable[Any]) -> list[Any]:
  return [x for x in xs if is_kind(x, np.inexact)]


def constant(x: Any) -> np.ndarray | None:
  """The value of a scalar literal."""
  if isinstance(x, (core.Tracer, Array)) or not is_kind(x, np.number) or np.ndim(x):
    return None
  return np.asarray(x, core.typeof(x).dtype)


def scalar(x: Any, value: Any) -> np.ndarray:
  """A constant of the dtype of `x`, which may have 64 bits even if jax_enable_x64 is off."""
  return literals.TypedNdArray(np.array(value, core.typeof(x).dtype))


def zeros(aval: Any) -> Any:
  if isinstance(aval, core.ShapedArray) and dtypes.issubdtype(aval.dtype, dtypes.prng_key):
    keys = lax.full(aval.shape, 0, aval.dtype,
                    sharding=aval.sharding if aval.sharding.mesh._any_axis_explicit else None)
    return vma.vary(keys, vma.of_type(aval))
  return ad_util.zeros_like_aval(aval)


def any_of(mask: Any) -> Array:
  return lax.reduce_or(mask, range(np.ndim(mask))) if np.ndim(mask) else mask


# Under vmap this is true in every lane if it is in one, so that a branch stays a branch.
any_lane_p = core.Primitive("any_lane")
any_lane_p.def_impl(lambda flag: flag)
any_lane_p.def_abstract_eval(lambda flag: flag)
mlir.register_lowering(any_lane_p, lambda ctx, flag: [flag])
releases.partition_as_identity(any_lane_p)
batching.primitive_batchers[any_lane_p] = lambda args, dims: (any_lane_p.bind(any_of(*args)), None)


def either(masks: Iterable[Any]) -> Array:
  return functools.reduce(lax.bitwise_or, masks)


def has_nan(x: Any) -> Array:
  size = np.size(x)
  if (core.is_constant_dim(size) and size > 4096
      and core.typeof(x).dtype in (np.float32, np.float64)
      # An enclosing checkify would report a square that overflows.
      and tracing.checks.value != tracing.Checks.AUTOMATIC):
    # Squares cannot cancel, and their sum vectorizes where a reduction of booleans does not.
    x = lax.reduce_sum(lax.mul(x, x), range(np.ndim(x)))
  return any_of(lax.ne(x, x))


def is_finite(x: Any) -> Array:
  if is_kind(x, np.complexfloating):
    return lax.bitwise_and(lax.is_finite(lax.real(x)), lax.is_finite(lax.imag(x)))
  return lax.is_finite(x)


def is_inf(x: Any) -> Array:
  if is_kind(x, np.floating) and dtypes.supports_inf(core.typeof(x).dtype):
    return lax.eq(lax.abs(x), scalar(x, np.inf))
  return lax.bitwise_and(lax.bitwise_not(is_finite(x)), lax.eq(x, x))


def replicated(x: Any, axis: int | None = None) -> Any:
  """`x` with no explicit sharding, or none along `axis`, so that it can be indexed."""
  sharding = core.typeof(x).sharding
  old = tuple(sharding.spec.partitions)
  new = tuple(None if axis in (None, i) else names for i, names in enumerate(old))
  return x if new == old else pjit.reshard(x, sharding.update(spec=sharding.spec.update(
      partitions=new)))


def sends_along(eqn: core.JaxprEqn) -> vma.Axes:
  """The named axes of a collective. Some, such as ppermute, have no effect that tells them."""
  if eqn.primitive.name == "axis_index" or structure.jaxprs_in(eqn.params):
    return vma.NO_AXES
  names = eqn.params.get("axis_name", ())
  return vma.named_in(eqn.effects).union(names if isinstance(names, tuple) else [names])


@util.weakref_lru_cache
def collective_axes(jaxpr: core.Jaxpr) -> vma.Axes:
  """Those of all collectives in `jaxpr`, and so also of any shard_map in it."""
  return vma.union(map(sends_along, jaxprs.equations(jaxpr)))


def on_any_device(flag: Array, jaxpr: core.Jaxpr) -> Array:
  """Makes `flag` agree among the devices that meet in the collectives of `jaxpr`."""
  from jax._src.lax import parallel  # Not importable yet when branches are defined.

  if not (axes := collective_axes(jaxpr).intersection(core.get_axis_env().axis_sizes)):
    return flag
  votes = parallel.psum(lax.convert_element_type(flag, np.int32), vma.ordered(axes))
  return lax.gt(votes, np.int32(0))


def is_print(effect: effects.Effect) -> bool:
  from jax._src import debugging  # Not importable yet when branches are defined.

  return isinstance(effect, (debugging.DebugEffect, debugging.OrderedDebugEffect))


def can_run_twice(jaxpr: core.Jaxpr) -> bool:
  """Whether to run `jaxpr` once more, or once less, changes nothing but what it prints."""
  harmless = (effects.ErrorEffect, core.NamedAxisEffect, core.InternalMutableArrayEffect,
              lax.NoDCEEffect)
  return all(isinstance(effect, harmless) or is_print(effect) for effect in jaxpr.effects)
