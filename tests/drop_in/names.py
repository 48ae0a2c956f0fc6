"""Describes every public name of JAX, as far as a program can depend on it."""

import importlib
import inspect
import pathlib
import re
import warnings

import jax


def modules():
  root = pathlib.Path(jax.__file__).parent
  for path in sorted(root.rglob("*.py")):
    parts = [part for part in path.relative_to(root).with_suffix("").parts if part != "__init__"]
    if not any(part.startswith("_") for part in parts):
      yield ".".join(["jax", *parts])


def public():
  """Values by name. A module that needs an optional package has that package's name."""
  found, loaded = {}, []
  with warnings.catch_warnings(action="ignore"):
    for name in modules():
      try:
        loaded.append(importlib.import_module(name))
      except ImportError as error:  # It needs an optional package.
        found[name] = error.name
    for module in loaded:
      for name, value in _members(module):
        found[f"{module.__name__}.{name}"] = value
        if inspect.isclass(value) and value.__module__.partition(".")[0] == "jax":
          found |= {f"{module.__name__}.{name}.{member}": method
                    for member, method in _members(value)}
  return found


def describe_all(values):
  return {name: _describe(value) for name, value in values.items()} | {
      f"jax.config.{name}": {"default": repr(value)} for name, value in jax.config.values.items()}


def _members(owner):
  return [(name, getattr(owner, name, None)) for name in dir(owner)
          if not name.startswith("_") or name in ("__init__", "__call__")]


def _describe(value):
  facts = {"kind": "custom_jvp" if isinstance(value, jax.custom_jvp) else type(value).__name__}
  if callable(value):
    facts |= {name: getattr(value, name, None) for name in ("__name__", "__module__")}
    facts |= {"signature": _signature(value), "doc": _doc(value),
              "attributes": [name for name in dir(value) if not name.startswith("_")]}
  return facts


def _doc(f):
  return re.sub(r" at 0x\w+", "", " ".join(f.__doc__.split())) if isinstance(f.__doc__, str) else ""


def _signature(f):
  try:
    parameters = inspect.signature(f).parameters.values()
  except (TypeError, ValueError):
    return None
  return [(p.name, p.kind.name, re.sub(r" at 0x\w+", "", _show(p.default))) for p in parameters]


def _show(default):
  return repr(sorted(map(repr, default)) if isinstance(default, frozenset) else default)
