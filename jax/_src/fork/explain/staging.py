"""Makes a JAX array of each Python or NumPy argument that is not finite, for one call.

  lambda batch: jnp.sin(2 * batch["x"])  # In NumPy, the product would not be recorded.

A container that the function might change must remain the caller's own object. So it is
changed in place, and gets the caller's numbers back afterwards.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
from jax._src import core, tree_util
from jax._src.fork.explain import graph


@contextlib.contextmanager
def staged(tree: Any) -> Iterator[Any]:
  stage = _Stage()
  try:
    yield stage.put(tree)
  finally:
    stage.take_back()


class _Stage:

  def __init__(self) -> None:
    self._containers: dict[int, Any] = {}
    self._replaced: dict[int, tuple[Any, Any]] = {}  # The new object, and the caller's.

  def put(self, x: Any) -> Any:
    if (new := self._replacement(x)) is not x:
      self._replaced[id(new)] = new, x
    return new

  def take_back(self) -> None:
    """Also from where the function has moved them to."""
    for container in self._containers.values() if self._replaced else ():
      for key, x in _items(container):
        if id(x) in self._replaced:
          container[key] = self._replaced[id(x)][1]

  def _replacement(self, x: Any) -> Any:
    if tree_util.all_leaves([x]):
      return core.stage_p.bind(x) if _could_be_blamed(x) else x
    if isinstance(x, (dict, list)):
      self._put_into(x)
    elif _is_immutable(x):
      old, tree = tree_util.tree_flatten(x, is_leaf=lambda member: member is not x)
      new = list(map(self.put, old))
      return x if all(a is b for a, b in zip(old, new)) else tree_util.tree_unflatten(tree, new)
    else:
      members = list(tree_util.flatten_one_level(x)[0])
      self._put_into(getattr(x, "__dict__", {}), only=set(map(id, members)))
    return x

  def _put_into(self, container: Any, only: set[int] | None = None) -> None:
    if id(container) not in self._containers:
      self._containers[id(container)] = container
      for key, old in _items(container):
        if (only is None or id(old) in only) and (new := self.put(old)) is not old:
          container[key] = new


def _items(container: Any) -> list[tuple[Any, Any]]:
  return list(container.items() if isinstance(container, dict) else enumerate(container))


def _is_immutable(x: Any) -> bool:
  if dataclasses.is_dataclass(x):
    return inspect.getattr_static(x, "__dataclass_params__").frozen
  return isinstance(x, (tuple, functools.partial, Mapping)) and not isinstance(x, MutableMapping)


def _could_be_blamed(x: Any) -> bool:
  if not issubclass(type(x), (float, complex)) and not (
      issubclass(type(x), (np.ndarray, np.generic)) and graph.is_inexact(x)):
    return False
  with np.errstate(over="ignore"):  # A float64 may be infinite as a float32.
    return not np.isfinite(graph.Value(x).host).all()
