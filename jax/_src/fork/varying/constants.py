"""A body of `shard_map` may compute constants, and read arrays from outside, under any mesh.

  with jax.set_mesh(explicit_mesh):
    shard_map(lambda x: x @ w, out_specs=P("i"))(xs)  # w was placed on the mesh
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from jax._src import core, mesh, named_sharding, tree_util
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


def needs_devices(primitive: core.Primitive, params: dict[str, Any]) -> bool:
  """Whether the result can vary though no operand does, so that it is no constant."""
  return primitive is core.pvary_p or "axis_name" in params


def brought_in(x: Any) -> Any:
  """`x` as a value of the body, if it was placed on the same mesh while an axis was explicit."""
  from jax._src import pjit

  if not isinstance(aval := core.typeof(x) if core.valid_jaxtype(x) else None, core.ShapedArray):
    return x
  outer, inner, spec = aval.sharding.mesh, mesh.get_abstract_mesh(), aval.sharding.spec
  if (not set(outer.explicit_axes) & set(inner.manual_axes) or outer.shape != inner.shape
      or spec.unreduced or spec.reduced):
    return x
  if set(tree_util.tree_leaves(spec.partitions)) & set(inner.manual_axes):
    return x  # It would have to be gathered. Stock refuses, and says to pass it as an argument.
  spec = core.modify_spec_for_auto_manual(spec, inner)
  return pjit.reshard(x, named_sharding.NamedSharding(inner, spec))
