"""Gives the operations of a Flax NNX module its path, such as Model/blocks/3/attention.

Linen opens a name scope for each module, and NNX opens none. So Python's monitoring
tells when one of their methods begins and ends. No other code is slowed down.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from jax._src.fork.explain import notes

_EVENTS = sys.monitoring.events
_UNRESERVED_TOOLS = 3, 4


class _Running(NamedTuple):
  frame: types.FrameType
  module: Any
  note: Any


def _methods(cls: type) -> Iterator[types.CodeType]:
  subclasses: list[type] = type.__subclasses__(cls)
  for subclass in subclasses:
    yield from _methods(subclass)
    for name, method in vars(subclass).items():
      if isinstance(method, types.FunctionType) and (name == "__call__" or name[:2] != "__"):
        yield method.__code__


def _name(nnx: Any, module: Any, caller: Any) -> str:
  """The path from the module that calls it, if that holds it."""
  members = nnx.iter_modules(caller) if caller is not None else ()
  return next(("/".join(map(str, path)) for path, member in members if member is module),
              type(module).__name__)


@contextlib.contextmanager
def watching() -> Iterator[None]:
  nnx: Any = sys.modules.get("flax.nnx")
  tool = next((i for i in _UNRESERVED_TOOLS if sys.monitoring.get_tool(i) is None), None)
  if not hasattr(nnx, "iter_modules") or tool is None:
    yield
    return
  running: list[_Running] = []
  thread, codes = threading.current_thread(), set(_methods(nnx.Module))

  def begin(code: types.CodeType, _: int) -> None:
    frame, caller = sys._getframe(1), running[-1].module if running else None
    module = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    if (threading.current_thread() is thread and isinstance(module, nnx.Module)
        and module is not caller and not code.co_flags & inspect.CO_GENERATOR):
      (note := notes.noting(notes.Module(_name(nnx, module, caller)))).__enter__()
      running.append(_Running(frame, module, note))

  def end(*_: Any) -> None:
    if running and running[-1].frame is sys._getframe(1):
      running.pop().note.__exit__(None, None, None)

  hooks = {_EVENTS.PY_START: begin, _EVENTS.PY_RETURN: end, _EVENTS.PY_UNWIND: end}

  def switch(on: bool) -> None:
    for event, hook in hooks.items():
      sys.monitoring.register_callback(tool, event, hook if on else None)
    sys.monitoring.set_events(tool, _EVENTS.PY_UNWIND if on else 0)  # It cannot be local.
    for code in codes:
      sys.monitoring.set_local_events(tool, code, _EVENTS.PY_START | _EVENTS.PY_RETURN if on else 0)

  sys.monitoring.use_tool_id(tool, "jax.debug")
  try:
    switch(True)
    yield
  finally:
    switch(False)
    sys.monitoring.free_tool_id(tool)
