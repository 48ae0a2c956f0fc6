"""Ties the operations of a distribution's `log_prob` to the line that made the distribution.

  numpyro.sample("y", dist.Normal(0, scale), obs=y)

computes nothing. NumPyro evaluates the density after the model has returned, when this
line is in no traceback. So Python's profiler hook watches for both moments.
"""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Iterator
from typing import Any

from jax._src.fork.explain import notes
from jax._src.lib import xla_client


@contextlib.contextmanager
def watching() -> Iterator[None]:
  # The hook slows tracing down, and a profiler may be using it.
  if "numpyro" not in sys.modules or sys.getprofile():
    yield
    return
  made: dict[int, tuple[Any, notes.Made]] = {}  # Holding each object keeps its id unique.
  densities: set[types.CodeType] = set()
  running: dict[types.FrameType, Any] = {}

  def hook(frame: types.FrameType, event: str, _: Any) -> None:
    if event == "return" and frame in running:
      running.pop(frame).__exit__(None, None, None)
    elif event == "call" and frame.f_code.co_name == "__init__":
      instance = frame.f_locals.get("self")
      if code := getattr(getattr(type(instance), "log_prob", None), "__code__", None):
        densities.add(code)  # That of the outermost decorator, which tests the support.
        made.setdefault(id(instance), (instance, notes.Made(
            xla_client.Traceback.get_traceback(), f"{type(instance).__name__}.log_prob")))
    elif event == "call" and (frame.f_code.co_name == "log_prob" or frame.f_code in densities):
      if (key := id(frame.f_locals.get("self"))) in made:
        running[frame] = notes.noting(made[key][1])
        running[frame].__enter__()

  sys.setprofile(hook)
  try:
    yield
  finally:
    sys.setprofile(None)
