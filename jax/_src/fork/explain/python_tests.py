"""Reads from the source which test led to a `raise`, and which variables it looked at.

  value = float(loss)
  if math.isnan(value):
    raise Diverged

No trace sees a value leave JAX. But the traceback has the frames, and their variables are
still alive. An exception that no `raise` or `assert` stands for has no test behind it.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import linecache
import traceback
import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import checkify, core
from jax._src.fork.explain import arguments, sources

_SEES_BOTH = frozenset({"all", "allclose", "any", "float", "isclose", "isfinite", "item", "tolist"})
_SEES_INFINITY = frozenset({"isinf", "isneginf", "isposinf"})
_TYPE_ATTRIBUTES = frozenset({"dtype", "ndim", "shape", "sharding", "size"})
_TYPE_FUNCTIONS = _TYPE_ATTRIBUTES | {"hasattr", "isinstance", "len", "type"}
_EXITS = ast.Return, ast.Break, ast.Continue
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module


class Part(NamedTuple):
  """An expression that a test depends on."""
  code: types.CodeType
  lines: range
  values: list[Any]  # Of the variables in it.

  def holds(self, frame: sources.RawFrame) -> bool:
    return frame[0] is self.code and sources.line_number(frame) in self.lines


class Test(NamedTuple):
  frame: sources.RawFrame
  parts: list[Part]
  sees_nan: bool  # Whether Python could tell a NaN in one of the values from a number.
  sees_infinity: bool


class _Frame(NamedTuple):
  frame: types.FrameType
  line: int
  path: list[ast.AST]  # From the function down to the statement that was running.


def behind(error: BaseException) -> Iterator[Test]:
  """The tests without which `error` would not have been raised, nearest first."""
  entries = []
  entry = error.__traceback__
  while entry:
    entries.append(entry)
    entry = entry.tb_next
  if not entries or sources.is_jax((code := entries[-1].tb_frame.f_code, 0)) or (
      dis.opname[code.co_code[entries[-1].tb_lasti]] != "RAISE_VARARGS"):
    return
  frames = [_Frame(frame, line, _path(frame, line))
            for frame, line in traceback.walk_tb(error.__traceback__)]
  while frames and not sources.is_jax((frames[-1].frame.f_code, 0)):
    frame, line, path = frames[-1]
    if not path:  # There is no source. A test is usually just above its raise.
      yield Test(_raw(frame, line), [Part(frame.f_code, range(line - 1, line + 1), [])], True, True)
      return
    if guards := _guards(path):
      yield from (_test(guard, frames) for guard in guards)
      return
    frames.pop()  # A helper that always raises.


@functools.lru_cache(maxsize=8)
def _parsed(source: str) -> ast.Module:
  try:
    return ast.parse(source)
  except SyntaxError:  # The file has changed.
    return ast.Module([], [])


def _lines(node: Any) -> range:
  return range(node.lineno, node.end_lineno + 1)


def _path(frame: types.FrameType, line: int) -> list[ast.AST]:
  source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
  path: list[ast.AST] = [_parsed(source)]
  while inner := [x for x in ast.iter_child_nodes(path[-1])
                  if isinstance(x, (ast.stmt, ast.ExceptHandler)) and line in _lines(x)]:
    path = [inner[-1]] if isinstance(inner[-1], _SCOPES) else [*path, inner[-1]]
  return path if len(path) > 1 else []


def _raw(frame: types.FrameType, line: int) -> sources.RawFrame:
  code = frame.f_code
  return code, next((end - 2 for _, end, number in code.co_lines() if number == line), 0)


def _within(node: ast.AST) -> Iterator[Any]:
  """What is in `node`, but not in a function that it defines."""
  for child in ast.iter_child_nodes(node):
    if not isinstance(child, _SCOPES):
      yield child
      yield from _within(child)


def _guards(path: Sequence[Any]) -> list[ast.expr]:
  """The tests around a statement, and the earlier ones that could have returned."""
  found = [x.test for x in reversed(path) if isinstance(x, (ast.Assert, ast.If, ast.While))]
  earlier = [x.test for x in _within(path[0])
             if isinstance(x, ast.If) and x.end_lineno < path[-1].lineno
             and any(isinstance(inner, _EXITS) for inner in (*x.body, *x.orelse))]
  return found or earlier[-1:]


def _variables(node: ast.AST) -> Iterator[ast.expr]:
  """Such as `state.loss` and `metrics["loss"]`, unless no NaN in them could matter."""
  match node:
    case ast.Attribute(attr=name) if name in _TYPE_ATTRIBUTES:
      return
    case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name in _TYPE_FUNCTIONS:
      return
    case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name.startswith("nan"):
      return  # As nanmax or nan_to_num.
    case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
      return
    case ast.Name() | ast.Attribute() | ast.Subscript() if _root(node):
      yield node
    case _:
      for child in ast.iter_child_nodes(node):
        yield from _variables(child)


def _root(node: ast.AST) -> str | None:
  while isinstance(node, (ast.Attribute, ast.Subscript)):
    node = node.value
  return node.id if isinstance(node, ast.Name) else None


def _look_up(node: ast.expr, frame: types.FrameType) -> Any:
  """The value of a variable, or the array that it is a part of. No code of the user's runs."""
  if isinstance(node, ast.Name):
    return frame.f_locals.get(node.id, frame.f_globals.get(node.id))
  if not isinstance(node, (ast.Attribute, ast.Subscript)):
    return getattr(node, "value", None) if isinstance(node, ast.Constant) else None
  if isinstance(owner := _look_up(node.value, frame), (core.Array, checkify.Error)):
    return owner
  if isinstance(node, ast.Attribute):
    fields = dict(zip(getattr(owner, "_fields", ()), owner)) if isinstance(owner, tuple) else None
    return (fields or getattr(owner, "__dict__", {})).get(node.attr)
  key = _look_up(node.slice, frame)
  members = dict(enumerate(owner)) if type(owner) in (list, tuple) else owner
  return members.get(key) if isinstance(members, dict) and isinstance(key, (str, int)) else None


def _is_finite_element(node: ast.expr, frame: types.FrameType) -> bool:
  """As `losses[0]` may be, whatever the other elements are."""
  if not isinstance(node, (ast.Attribute, ast.Subscript)):
    return False
  if isinstance(node, ast.Subscript) and _has_numbers(owner := _look_up(node.value, frame)):
    with contextlib.suppress(LookupError, TypeError, ValueError):
      return bool(np.isfinite(np.asarray(owner)[_index(node.slice, frame)]).all())
  return _is_finite_element(node.value, frame)


def _has_numbers(x: Any) -> bool:
  return arguments.is_number(x) and not isinstance(x, core.Ref)


def _index(node: ast.expr | None, frame: types.FrameType) -> Any:
  """Raises a ValueError unless it is made of literals and integer variables."""
  match node:
    case None:
      return None
    case ast.Tuple(parts):
      return tuple(_index(part, frame) for part in parts)
    case ast.Slice(lower, upper, step):
      return slice(*(_index(part, frame) for part in (lower, upper, step)))
  return x if isinstance(x := _look_up(node, frame), (int, np.integer)) else ast.literal_eval(node)


def _speaks_for_itself(x: Any) -> bool:
  """A boolean may have been computed out of the recorder's sight."""
  return isinstance(x, checkify.Error) or (isinstance(x, core.Array) and x.dtype != np.bool_)


def _test(guard: ast.expr, frames: Sequence[_Frame]) -> Test:
  """Goes back through assignments and calls, until it meets arrays of JAX."""
  parts: list[Part] = []
  words: set[str] = set()
  pending: list[Any] = [guard]
  for frame, line, path in reversed(frames):
    if not path or sources.is_jax((frame.f_code, 0)):
      break
    pending = pending or [getattr(path[-1], "test", None) or getattr(path[-1], "value", path[-1])]
    assignments = [x for x in _within(path[0])
                   if isinstance(x, (ast.Assign, ast.AnnAssign)) and x.value and x.lineno < line]
    followed: set[str | None] = set()
    while pending:
      expression = pending.pop()
      words |= {getattr(x, "id", None) or getattr(x, "attr", "") for x in ast.walk(expression)}
      values = {node: _look_up(node, frame) for node in _variables(expression)
                if not _is_finite_element(node, frame)}
      parts.append(Part(frame.f_code, _lines(expression), list(values.values())))
      names = {_root(node) for node, x in values.items() if not _speaks_for_itself(x)}
      pending += [x.value for x in assignments if (names - followed) & _targets(x)]
      followed |= names
    code = frame.f_code
    if not followed & set(code.co_varnames[:code.co_argcount + code.co_kwonlyargcount]):
      break
  both = bool(words & _SEES_BOTH)
  sees_infinity = bool(words & _SEES_INFINITY) or (both and ("isnan" not in words
                                                             or "isfinite" in words))
  sees_nan = "isnan" in words or (both and (not words & _SEES_INFINITY or "isfinite" in words))
  return Test(_raw(frames[-1].frame, guard.lineno), parts, sees_nan, sees_infinity)


def _targets(assignment: Any) -> set[str]:
  targets = getattr(assignment, "targets", None) or [assignment.target]
  return {x.id for target in targets for x in ast.walk(target)
          if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
