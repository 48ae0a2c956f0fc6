"""From an operation to the user's line, and to the loops and lanes that it ran in."""

from __future__ import annotations

import collections
import functools
import itertools
import linecache
import pathlib
import sys
import types
from collections.abc import Iterator
from typing import Any

from jax._src import source_info_util
from jax._src.fork.explain import notes, with_numerics
from jax._src.fork.explain.graph import Index
from jax._src.fork.explain.report import Line
from jax._src.source_info_util import SourceInfo

_LIBRARY_MODULES = ("jax.numpy", "jax.scipy", "jax.nn", "jax.random", "jax.image", "jax.lax.linalg")

RawFrame = tuple[types.CodeType, int]


def notes_of(source: SourceInfo, kind: type) -> list[Any]:
  return [note for note in source.name_stack.stack if isinstance(note, kind)]


def frames(source: SourceInfo) -> Iterator[RawFrame]:
  """The whole stack, innermost first."""
  callers = [call.traceback for call in reversed(notes_of(source, notes.Caller))]
  return _raw_frames([source.traceback, *callers])


def _raw_frames(tracebacks: list[Any]) -> Iterator[RawFrame]:
  for traceback in filter(None, tracebacks):
    yield from zip(*traceback.raw_frames())


def is_jax(frame: RawFrame) -> bool:
  return not source_info_util.is_user_filename(frame[0].co_filename)


def line_number(frame: RawFrame) -> int:
  return source_info_util.raw_frame_to_frame(*frame).start_line


def line_at(frame: RawFrame) -> Line:
  f = source_info_util.raw_frame_to_frame(*frame)
  text = linecache.getline(f.file_name, f.start_line).rstrip()
  # Python counts columns in bytes.
  column = lambda offset: len(text.encode()[:offset].decode(errors="ignore").lstrip())
  end = column(f.end_column) if f.end_line == f.start_line else len(text.lstrip())
  return Line(f.file_name, f.start_line, f.function_name.rpartition("<locals>.")[2],
              text.lstrip(), (column(f.start_column), end), _package_file(f.file_name))


def lines(source: SourceInfo) -> tuple[list[Line], Line | None]:
  """The user's lines, innermost first, and the line in an installed package that they led to."""
  outside = list(dict.fromkeys(line_at(frame) for frame in frames(source) if not is_jax(frame)))
  if not outside or not outside[0].package_file:
    return [line for line in outside if not line.package_file], None
  makers = _raw_frames([note.traceback for note in notes_of(source, notes.Made)[::-1]])
  made = [line_at(frame) for frame in makers if not is_jax(frame)]
  return [line for line in dict.fromkeys(made + outside) if not line.package_file], outside[0]


@functools.cache
def _package_file(file: str) -> str | None:
  """The path from the folder of installed packages that holds `file`, if one does."""
  path = pathlib.Path(file)
  for folder in path.parents:
    if folder.name in ("site-packages", "dist-packages") or (
        folder != path.parent and str(folder) in sys.path and any(folder.glob("*.dist-info"))):
      return str(path.relative_to(folder))
  return None


def custom_rule(source: SourceInfo) -> str | None:
  """The kind of custom rule that the operation is in, unless JAX itself wrote the rule."""
  inner = [source.traceback]
  for call in reversed(notes_of(source, notes.Caller)):
    if call.rule and not all(map(is_jax, _raw_frames(inner))):
      return call.rule
    inner.append(call.traceback)
  return None


def same_call(a: SourceInfo, b: SourceInfo) -> bool:
  """Whether two operations belong to one call of a function of JAX."""
  first = lambda source: next((frame for frame in frames(source) if not is_jax(frame)), None)
  return first(a) == first(b)


def same_call_of_a_package(a: SourceInfo, b: SourceInfo) -> bool:
  """Whether two operations are in installed packages, and one line of the user's led to both."""
  (first, in_first), (second, in_second) = lines(a), lines(b)
  return bool(in_first and in_second) and first[:1] == second[:1]


def scope(source: SourceInfo) -> str:
  """The names of the scopes around an operation, without those that checkpoint and einsum add."""
  # A backward pass can repeat the entries of the forward one.
  entries = {id(entry): entry for entry in source.name_stack.stack}.values()
  return "/".join(entry.name for entry in entries
                  if isinstance(entry, (source_info_util.Scope, notes.Module))
                  and entry.name != "rematted_computation" and "->" not in entry.name)


def library_function(source: SourceInfo) -> str | None:
  """The public function of JAX that the operation is a part of."""
  functions, stack = _public_functions(len(sys.modules)), list(frames(source))
  inside = [code for code, _ in itertools.takewhile(is_jax, stack)]
  callee = _callee(line_at(stack[len(inside)])) if len(inside) < len(stack) else []
  passed_scipy = False
  for code in reversed(inside):
    names = functions.get(code, [])
    if len(names) == 1 and (not passed_scipy or callee[-1:] == names[0].split(".")[-1:]):
      return names[0]
    # Several functions share this wrapper. The user's line may tell which one it is.
    for length in (2, 1):
      if len(named := [n for n in names if n.split(".")[-length:] == callee[-length:]]) == 1:
        return named[0]
    passed_scipy |= with_numerics.is_in_scipy(code)
  return None


def _callee(line: Line) -> list[str]:
  """["stats", "norm", "cdf"] for the expression `stats.norm.cdf(x)`."""
  return line.text[slice(*line.columns)].partition("(")[0].split(".")


@functools.lru_cache(maxsize=1)
def _public_functions(num_modules: int) -> dict[types.CodeType, list[str]]:
  """For each piece of code, the functions that begin with it or wrap it."""
  del num_modules  # An import outdates the cache.
  members = [(name != getattr(function, "__name__", name), f"{module}.{name}", function)
             for module in list(sys.modules) if module.startswith(_LIBRARY_MODULES)
             for name, function in vars(sys.modules[module]).items()
             if callable(function) and not name.startswith("_") and not isinstance(function, type)]
  found: dict[types.CodeType, dict[int, str]] = collections.defaultdict(dict)
  for _, name, public in sorted(members, key=lambda member: member[:2]):  # Aliases come last.
    function = public
    while function is not None:
      if code := getattr(function, "__code__", None):
        found[code].setdefault(id(public), name)
      function = getattr(function, "__wrapped__", None)
  return {code: list(names.values()) for code, names in found.items()}


def place(source: SourceInfo, shape: Index, at: Index) -> tuple[Index, Index, dict[Any, int]]:
  """The index within a shard, the lane of each vmap, and the place along each axis of a mesh."""
  mesh_axes = {name for note in notes_of(source, notes.Devices) for name in note.axis_names}
  own = itertools.takewhile(lambda note: not isinstance(note, notes.Caller),
                            reversed(source.name_stack.stack))
  found: list[int] = []
  device: dict[Any, int] = {}
  index, axes = dict(enumerate(at)), list(range(len(at)))
  for note in own:
    if isinstance(note, notes.Lanes) and (axis := note.axes.get(shape)) is not None:
      if note.axis_name in mesh_axes:
        device[note.axis_name] = index.pop(axes.pop(axis))
      else:
        found.append(at[axes.pop(axis)])
      shape = shape[:axis] + shape[axis + 1:]
  return tuple(index.values()), tuple(found), device
