"""Inside `shard_map`, two `ShapeDtypeStruct`s are equal if one's value can stand for the other's.

Casts are inserted wherever they are needed, so code that checks shapes must not see them:

  jax.eval_shape(lambda: varying_x) == jax.ShapeDtypeStruct(x.shape, x.dtype)

The structs keep their types. So does their hash, and so does any comparison that JAX itself
asks for, since a cache must tell the types apart.
"""

from __future__ import annotations

import functools
import sys
from types import FrameType
from typing import Any

from jax._src import core, mesh, named_sharding, tree_util
from jax._src.fork.base import hooks, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.varying import constants


def comparing_shapes(stock: Function) -> Function:
  @functools.wraps(stock)
  def __eq__(self: Any, other: Any) -> bool:
    equal = stock(self, other)
    if not (isinstance(other, core.ShapeDtypeStruct) and mesh.get_abstract_mesh().manual_axes
            and not _is_asked_by_jax(sys._getframe(1))):
      return equal
    from jax._src.fork.varying import fallback  # Not importable yet when `core` is defined.

    varying = vma.automatic() and not fallback.stock_types.value
    if not (equal or stock(_plain(self, varying), _plain(other, varying))):
      return False
    fallback.comparisons().add(not equal or _was_filled(self) != _was_filled(other))
    return True
  return __eq__


def _plain(struct: core.ShapeDtypeStruct, drop_varying: bool) -> core.ShapeDtypeStruct:
  """`struct` without a sharding that says nothing, and perhaps without its varying axes."""
  changes: dict[str, Any] = {}
  sharding = constants.seen_inside(struct.sharding, mesh.get_abstract_mesh())
  if struct._dll is None and sharding == _unsharded(struct.ndim):
    changes["sharding"] = None
  if (mat := struct.manual_axis_type) is not None:
    mat = mat.update(varying=vma.NO_AXES) if drop_varying else mat
    changes["manual_axis_type"] = None if mat.empty else mat
  return struct.update(**changes)


def _unsharded(ndim: int) -> named_sharding.NamedSharding:
  return _unsharded_on(mesh.get_abstract_mesh(), ndim)


@functools.cache
def _unsharded_on(context: mesh.AbstractMesh, ndim: int) -> named_sharding.NamedSharding:
  return named_sharding.NamedSharding(context, core.P(*[None] * ndim))


def _was_filled(struct: core.ShapeDtypeStruct) -> bool:
  """Whether its sharding is from `with_manual_sharding`, where stock has none."""
  return struct.sharding is _unsharded(struct.ndim)


def _is_asked_by_jax(frame: FrameType | None) -> bool:
  while frame and frame.f_code.co_name in ("__eq__", "__ne__"):  # Those of containers.
    frame = frame.f_back
  return bool(frame and frame.f_code.co_filename.startswith(hooks.JAX_FOLDER))


def with_manual_sharding(stock: Function) -> Function:
  """Gives a scalar or a NumPy array, which has no mesh, the sharding of any other value."""
  @functools.wraps(stock)
  def _traced_out_info(self: Any) -> Any:
    structs, context = stock(self), mesh.get_abstract_mesh()
    if not context.manual_axes:
      return structs

    def fill(x: Any) -> Any:
      if not isinstance(x, core.ShapeDtypeStruct) or x.sharding is not None or x._dll is not None:
        return x
      # Beside automatic axes stock names no sharding, but a varying type cannot do without.
      needed = x.manual_axis_type is not None and not x.manual_axis_type.empty
      if needed or context.are_all_axes_explicit_or_manual:
        return x.update(sharding=_unsharded(x.ndim))
      return x

    return tree_util.tree_map(fill, structs)
  return _traced_out_info
