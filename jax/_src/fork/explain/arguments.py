"""Names the arrays in a function's arguments, and finds those that the call has changed.

  def step(model, x): model.w -= jax.grad(loss)(model.w, x)

returns nothing, and yet has an output. Arguments are searched before and after the call, as
pytrees and through the attributes of other objects.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax._src import array, core, tree_util
from jax._src.fork.explain import graph, staging
from jax._src.fork.explain.graph import Kind, Value
from jax._src.fork.explain.recording import Recorder

_STATELESS = (type, types.ModuleType, types.FunctionType, types.MethodType, str, bytes, int,
              core.Tracer, array.ArrayImpl)
# Beyond these it is a data set, which could take far longer to read than the call takes.
_MOST_MEMBERS = 10_000
_MOST_NUMPY_ELEMENTS = 2 ** 24


def is_array(x: Any) -> bool:
  """An object may hold on to a tracer or a donated array, which have no values."""
  if isinstance(x, core.Tracer) or (isinstance(x, array.ArrayImpl) and x.is_deleted()):
    return False
  return isinstance(x, (float, complex, core.Array, core.Ref, np.ndarray, np.generic))


def is_number(x: Any) -> bool:
  return isinstance(x, (float, complex)) or (is_array(x) and graph.is_inexact(x))


def _members(x: Any) -> list[tuple[str, Any]]:
  if isinstance(x, dict):  # A pytree's keys must be sortable, and these need not be.
    return [(f"[{key!r}]", member) for key, member in x.items()]
  if isinstance(x, _STATELESS):
    return []
  if not tree_util.all_leaves([x]):
    with contextlib.suppress(Exception):  # An object may hold one that is only half made.
      return [(str(key), member) for key, member in tree_util.flatten_one_level_with_keys(x)[0]]
  slots = [slot for cls in type(x).__mro__ for slot in vars(cls).values()
           if isinstance(slot, types.MemberDescriptorType) and "__slots__" in vars(cls)]
  attributes = {}
  for slot in slots:
    with contextlib.suppress(AttributeError):  # It is not set.
      attributes[slot.__name__] = slot.__get__(x)
  with contextlib.suppress(AttributeError):
    attributes |= object.__getattribute__(x, "__dict__")
  return [(f".{name}", member) for name, member in attributes.items()
          if not (issubclass(type(member), (list, tuple, dict)) and len(member) > _MOST_MEMBERS)]


def arrays_in(roots: dict[str, Any]) -> Iterator[tuple[str, Any]]:
  """Each array with its path, depth first. Objects may refer to each other in circles."""
  pending, seen = collections.deque(roots.items()), {}
  while pending:
    path, x = pending.popleft()
    if id(x) in seen:
      continue
    try:
      members = None if is_array(x) else _members(x)
    except Exception:  # Even isinstance can raise, as for a dead weakref.proxy.
      continue
    if members is None:
      yield path, x
    else:
      seen[id(x)] = x  # Flattening may make objects, whose ids must not be reused.
      pending.extendleft((path + key, member) for key, member in reversed(members))


def returned(out: Any) -> list[tuple[str, Any]]:
  """The numbers in a result, in the order of its leaves."""
  leaves = {f"output{tree_util.keystr(path)}": x
            for path, x in tree_util.tree_flatten_with_path(out)[0]}
  return [(path, x) for path, x in arrays_in(leaves) if is_number(x)]


def _named(fun: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
  """The arguments by name, with those that `fun` is bound to."""
  names = []
  with contextlib.suppress(TypeError, ValueError):  # Not every callable has a signature.
    names = [p.name for p in inspect.signature(fun).parameters.values()
             if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
  named = {names[i] if i < len(names) else f"args[{i}]": x for i, x in enumerate(args)} | kwargs
  if isinstance(fun, functools.partial):
    bound = _named(fun.func, fun.args, fun.keywords)
  else:
    bound = {"self": fun.__self__ if isinstance(fun, types.MethodType) else fun}
  return named | {name: x for name, x in bound.items() if name not in named}


class Arguments:
  """Those of one call. `undo` takes back what `staging` has put into them."""

  def __init__(self, fun: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any],
               recorder: Recorder, undo: contextlib.ExitStack):
    self.args, self.kwargs = undo.enter_context(staging.staged((list(args), dict(kwargs))))
    self._recorder, self._roots = recorder, _named(fun, self.args, self.kwargs)
    self._before: dict[str, Value] = {}
    self._was_finite: set[int] = set()  # The ids of NumPy arrays, which can change in place.
    for path, x in arrays_in(self._roots):
      self._before[path] = recorder.name(x, path)
      if (isinstance(x, np.ndarray) and is_number(x) and x.size <= _MOST_NUMPY_ELEMENTS
          and np.isfinite(x).all()):
        self._was_finite.add(id(x))

  def changed(self) -> list[tuple[str, Value]]:
    """What the call has written. The values that it replaced are marked as state."""
    found, given = [], set(self._before.values())
    for path, x in arrays_in(self._roots):
      if not is_number(x):
        continue
      value = self._recorder.value_of(x)
      if id(x) in self._was_finite:
        if (Kind.NAN.holds(x) | Kind.INFINITY.holds(x)).any():
          found.append((path, Value(x)))
      elif value not in given:
        if old := self._before.get(path):
          old.is_state = True
        if not _is_same(value, old):
          found.append((path, value))
    return found


def _is_same(new: Value, old: Value | None) -> bool:
  """A jit hands back state that it has only read, as a new array."""
  return bool(old and is_number(old.known) and new.host.shape == old.host.shape
              and new.host.tobytes() == old.host.tobytes())
