"""A pytest plugin that lets a file load although it imports names from another release of JAX.

Only the tests that use such a name then fail, on stock and fork alike.
"""

import ast
import importlib
import importlib.util
import pathlib
import runpy
import types

import pytest

RENAMED = {"VJPHiPrimitive": "HiPrim"}


class _Absent:
  """Can be subclassed and constructed while a file loads."""

  def __init__(self, *args: object, **kwargs: object):
    pass


def pytest_collectstart(collector: pytest.Collector) -> None:
  if isinstance(collector, pytest.Module):
    for statement in ast.parse(collector.path.read_bytes()).body:
      if isinstance(statement, ast.ImportFrom) and (statement.module or "").startswith("jax."):
        for alias in statement.names:
          _provide(str(statement.module), alias.name, collector.config.rootpath)


def _provide(module_name: str, name: str, checkout: pathlib.Path) -> None:
  try:
    module = importlib.import_module(module_name)
  except ImportError:
    return
  is_submodule = hasattr(module, "__path__") and importlib.util.find_spec(f"{module_name}.{name}")
  if is_submodule or hasattr(module, name):
    return
  helper = checkout.joinpath(*module_name.split("."), f"{name}.py")
  if name.endswith("test_util") and helper.exists():  # The wheel leaves some of these out.
    setattr(module, name, types.SimpleNamespace(**runpy.run_path(str(helper))))
  else:
    setattr(module, name, getattr(module, RENAMED.get(name, name), _Absent))
