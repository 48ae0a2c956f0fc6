"""Reads and raises the set of mesh axes that a value varies over."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from jax._src import config, core, mesh, source_info_util, tree_util

Axes = frozenset[Hashable]
NO_AXES: Axes = frozenset()

# The name scope of a psum that differentiation made, and no one wrote.
COTANGENT_SUM = "cotangent_sum"

# The attribute of a primitive that another library has defined.
OUTSIDE_JAX = "_is_outside_jax"

# The parameters and source of each operation that the running body of a shard_map has bound.
Bound = list[tuple[dict[str, Any], source_info_util.SourceInfo]]
bound_in_body = contextvars.ContextVar[Bound | None]("bound_in_body", default=None)


@dataclasses.dataclass(frozen=True)
class Tag:
  """In the name stack, which survives inlining and transformations. It prints as nothing."""
  meaning: str
  name = ""

  def wrap(self, stack: list[str]) -> None:
    pass

STORED = Tag("an equation of a stored jaxpr")
PULLBACK_CAST = Tag("the cast of a pullback's argument")


def tagged(tag: Tag) -> contextlib.AbstractContextManager[Any]:
  tags: tuple[Any, ...] = (tag,)
  return source_info_util.set_name_stack(
      source_info_util.current_name_stack() + source_info_util.NameStack(tags))


def automatic() -> bool:
  """Whether varying axes are being checked, and casts may be inserted."""
  return config._check_vma.value and config.auto_pcast.value


def of_type(aval: core.AbstractValue) -> Axes:
  return aval.manual_axis_type.varying if isinstance(aval, core.ShapedArray) else NO_AXES


def of(x: Any) -> Axes:
  return of_type(x.aval) if isinstance(x, core.Tracer) else NO_AXES


def union(sets: Iterable[Axes]) -> Axes:
  return NO_AXES.union(*sets)


def of_tree(tree: Any) -> Axes:
  return union(map(of, tree_util.tree_leaves(tree)))


def named_in(effects: core.Effects) -> Axes:
  """The axes of the collectives that have these effects."""
  names = [effect.name for effect in effects if isinstance(effect, core.NamedAxisEffect)]
  return union(frozenset(name if isinstance(name, tuple) else [name]) for name in names)


def ordered(axes: Axes) -> tuple[Hashable, ...]:
  return tuple(sorted(axes, key=str))


def vary(x: Any, axes: Axes) -> Any:
  """Casts `x` to vary over `axes` too. Refs and tokens stay as they are."""
  if not (missing := axes - of(x)) or not isinstance(aval := core.typeof(x), core.ShapedArray):
    return x
  if aval.mat.reduced:
    x = core.reduced_vary_cast(x, ordered(missing & aval.mat.reduced))
  return core.pvary(x, ordered(missing - aval.mat.vur))


def vary_tree(tree: Any, axes: Axes) -> Any:
  return tree_util.tree_map(lambda x: vary(x, axes), tree)


def vary_type(aval: Any, axes: Axes) -> Any:
  """The type that `vary` gives a value of type `aval`."""
  if not isinstance(aval, core.ShapedArray):
    return aval
  if not (missing := axes - aval.mat.varying - aval.mat.unreduced):
    return aval
  mat = aval.mat.update(varying=aval.mat.varying | missing, reduced=aval.mat.reduced - missing)
  return aval.update(sharding=aval.sharding.update(mesh=mesh.get_abstract_mesh()),
                     manual_axis_type=mat)


def as_cotangent_sum(f: Callable[..., Any]) -> Callable[..., Any]:
  """Marks the psums that `f` makes, so that `analysis` can tell them from written ones."""
  @functools.wraps(f)
  def marked(*args: Any, **kwargs: Any) -> Any:
    with source_info_util.extend_name_stack(COTANGENT_SUM):
      return f(*args, **kwargs)
  return marked


_needless_casts = contextvars.ContextVar[dict[int, Axes] | None]("needless_casts", default=None)


@contextlib.contextmanager
def needless_casts(values: Any) -> Iterator[dict[int, Axes]]:
  """By `id`, the axes that `pcast` is asked to give each of `values`, and that it has already."""
  found = dict.fromkeys(map(id, tree_util.tree_leaves(values)), NO_AXES)
  token = _needless_casts.set(found)
  try:
    yield found
  finally:
    _needless_casts.reset(token)


def idempotent_pcast(stock: Callable[..., Any]) -> Callable[..., Any]:
  """A cast written for stock may meet a value that the fork has already promoted."""
  @functools.wraps(stock)
  def pcast(x: Any, axis_name: Any, *, to: str) -> Any:
    if to != "varying" or not automatic() or isinstance(axis_name, (set, frozenset)):
      return stock(x, axis_name, to=to)
    axes = axis_name if isinstance(axis_name, tuple) else (axis_name,)

    def cast(leaf: Any) -> Any:
      if id(leaf) in (found := _needless_casts.get() or {}):
        found[id(leaf)] |= of(leaf).intersection(axes)
      return stock(leaf, tuple(a for a in axes if a not in of(leaf)), to=to)
    return tree_util.tree_map(cast, x)
  return pcast
