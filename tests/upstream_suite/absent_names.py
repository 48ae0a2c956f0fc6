"""A pytest plugin that lets a file load although it imports names from another release of JAX.

Only the tests that use such a name then fail, on stock and fork alike.
"""

import ast
import importlib
import importlib.util
import pathlib

RENAMED = {"VJPHiPrimitive": "HiPrim"}


class _Absent:
  """Can be subclassed and constructed while a file loads."""

  def __init__(self, *args: object, **kwargs: object):
    pass


def pytest_pycollect_makemodule(module_path: pathlib.Path) -> None:
  for statement in ast.parse(module_path.read_bytes()).body:
    if isinstance(statement, ast.ImportFrom) and (statement.module or "").startswith("jax."):
      for alias in statement.names:
        _provide(str(statement.module), alias.name)


def _provide(module_name: str, name: str) -> None:
  try:
    module = importlib.import_module(module_name)
  except ImportError:
    return
  is_submodule = hasattr(module, "__path__") and importlib.util.find_spec(f"{module_name}.{name}")
  if not (is_submodule or hasattr(module, name)):
    setattr(module, name, getattr(module, RENAMED.get(name, name), _Absent))
