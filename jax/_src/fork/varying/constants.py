"""A body of `shard_map` may compute constants, and read arrays from outside, under any mesh.

  with jax.set_mesh(explicit_mesh):
    shard_map(lambda x: x @ w, out_specs=P("i"))(xs)  # w was placed on the mesh
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from jax._src import config, core, mesh, named_sharding, tree_util
from jax._src.fork.base import structure, vma
from jax._src.fork.base.hooks import Function


def without_context_devices(stock: Function) -> Function:
  """A constant is one value, so it is computed on one device, as it is with no context mesh."""
  @functools.wraps(stock)
  @contextlib.contextmanager
  def ensure_compile_time_eval() -> Iterator[None]:
    with stock(), contextlib.ExitStack() as stack:
      if mesh.get_abstract_mesh().manual_axes and not mesh.get_concrete_mesh().empty:
        from jax._src import sharding_impls  # Not importable yet when `core` is defined.

        stack.enter_context(sharding_impls._internal_use_concrete_mesh(mesh.empty_concrete_mesh))
      yield
  return ensure_compile_time_eval


def folding(primitive: core.Primitive, args: Sequence[Any],
            params: dict[str, Any]) -> contextlib.AbstractContextManager[Any] | None:
  """The context to bind in while constants are being folded, if the present one will not do."""
  from jax._src import shard_map  # Not importable yet when `core` is defined.

  # Such a result can vary though no operand does, so it is no constant.
  if primitive is core.pvary_p or "axis_name" in params:
    return config.eager_constant_folding(False)
  if (isinstance(core.trace_ctx.trace, shard_map.ShardMapTrace) and "subfuns" not in params
      and not any(isinstance(x, core.Tracer) for x in args)
      and not any(jaxpr.effects or any(map(vma.of_type, jaxpr.out_avals))
                  for jaxpr in structure.jaxprs_in(params))):
    return core.set_current_trace(core.eval_trace)  # Without jit, stock folds nothing.
  return None


def seen_inside(sharding: Any, inner: mesh.AbstractMesh) -> Any:
  """The sharding that a body on the mesh `inner` gives an array from an explicit mesh.

  One that is split along a manual axis would have to be gathered, so it stays as it is. Stock
  refuses to use it, and says to pass it as an argument.
  """
  if not isinstance(sharding, named_sharding.NamedSharding):
    return sharding
  outer, spec = sharding.mesh, sharding.spec
  if (set(outer.explicit_axes).isdisjoint(inner.manual_axes) or outer.shape != inner.shape
      or spec.unreduced or spec.reduced
      or set(tree_util.tree_leaves(spec.partitions)) & set(inner.manual_axes)):
    return sharding
  return named_sharding.NamedSharding(inner, spec)


def brought_in(x: Any) -> Any:
  """`x` with the sharding of `seen_inside`. Stock does this for an automatic mesh."""
  if (sharding := seen_inside(x.aval.sharding, mesh.get_abstract_mesh())) is x.aval.sharding:
    return x
  from jax._src import pjit  # Not importable yet when `core` is defined.

  return pjit.reshard(x, sharding)


def placing_inside(stock: Function) -> Function:
  """`zeros_like` of an array from outside asks for that array's sharding."""
  @functools.wraps(stock)
  def canonicalize_sharding(sharding: Any, *args: Any, **kwargs: Any) -> Any:
    if sharding is not None and (inner := mesh.get_abstract_mesh()).manual_axes:
      sharding = seen_inside(sharding, inner)
    return stock(sharding, *args, **kwargs)
  return canonicalize_sharding


def matching_inside(stock: Function) -> Function:
  """An array from outside keeps its type until an operation uses it, and matches either way."""
  @functools.wraps(stock)
  def cmp_shape_shd_mat_memsp(t1: core.ShapedArray, t2: core.ShapedArray) -> bool:
    if stock(t1, t2):
      return True
    outer, inner = sorted((t1, t2), key=lambda aval: len(aval.sharding.mesh.manual_axes))
    sharding = seen_inside(outer.sharding, inner.sharding.mesh)
    return sharding is not outer.sharding and stock(outer.update(sharding=sharding), inner)
  return cmp_shape_shd_mat_memsp
