"""Formulas that reorder elements, on an explicit mesh. Without one, these do nothing."""

from collections.abc import Callable, Sequence
from typing import Any

from jax._src import core, tree_util


def laid_out(x: Any, partitions: Sequence[Any]) -> Any:
  """`x`, with each of its axes sharded as `partitions` says."""
  from jax._src import pjit  # Not importable yet when the primitives are defined.

  sharding = core.typeof(x).sharding
  if tuple(partitions) == tuple(sharding.spec.partitions):
    return x
  spec = sharding.spec.update(partitions=tuple(partitions))
  return pjit.reshard(x, spec if sharding.mesh.empty else sharding.update(spec=spec))


def partitions_of(x: Any) -> Sequence[Any]:
  return core.typeof(x).sharding.spec.partitions


def inferred(f: Callable[..., Any], *args: Any, like: Any) -> Any:
  """`f(*args)`, sharded as the types `like` are. XLA chooses the shardings on the way."""
  from jax._src import pjit

  types = [*map(core.typeof, tree_util.tree_leaves(args)), *tree_util.tree_leaves(like)]
  mesh = next((x.sharding.mesh for x in types if x.sharding.mesh.explicit_axes), None)
  if mesh is None:
    return f(*args)
  shardings = tree_util.tree_map(lambda x: x.sharding.update(mesh=mesh), like)
  return pjit.auto_axes(f, axes=mesh.explicit_axes, out_sharding=shardings)(*args)
