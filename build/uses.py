"""Finds the upstream definitions that our modules use, by reading their imports."""

import ast
import collections
import functools
from collections.abc import Iterator
from typing import NamedTuple

import definitions
import patching
from manifest import Place
from patching import Files


class Change(NamedTuple):
  """A definition that we use, and that another release words differently or lacks."""
  name: str
  old: Place
  new: Place | None
  users: list[str]


def names(ours: Files) -> dict[str, list[str]]:
  """Each dotted name in `jax` that `ours` mention, and the modules that do."""
  found = collections.defaultdict(list)
  for path, source in ours.items():
    for name in sorted(set(_mentions(source))):
      if name.startswith("jax.") and not name.startswith("jax._src.fork"):
        found[name].append(path)
  return found


def places(ours: Files, stock: Files) -> dict[Place, list[str]]:
  """Each definition in `stock` that `ours` use, and the modules that do."""
  found = collections.defaultdict(set)
  for name, users in names(ours).items():
    if (place := resolve(name, stock)) and place.name:
      found[place].update(users)
  return {place: sorted(found[place]) for place in sorted(found, key=str)}


def changes(ours: Files, old: Files, new: Files) -> list[Change]:
  found = []
  for name, users in sorted(names(ours).items()):
    before, after = resolve(name, old), resolve(name, new)
    if before and (after is None or (
        before.name and patching.text_at(before, old) != patching.text_at(after, new))):
      found.append(Change(name, before, after, users))
  return found


def resolve(dotted: str, files: Files) -> Place | None:
  """Where the name is defined, past any modules that only import it."""
  parts = dotted.split(".")
  module = parts.pop(0)
  while parts:
    name, file = parts.pop(0), file_of(module, files)
    if file is None:
      return None
    if definitions.spans(files[file], name):
      return Place(file, name)
    origin = _aliases(files[file]).get(name, f"{module}.{name}")
    # A package may export a function under the name of the submodule that holds it.
    if origin != f"{module}.{name}" and not (parts and file_of(f"{module}.{name}", files)):
      outside = origin.partition(".")[0] != "jax"
      return Place(file) if outside else resolve(".".join([origin, *parts]), files)
    module = f"{module}.{name}"
  return Place(file) if (file := file_of(module, files)) else None


def file_of(module: str, files: Files) -> str | None:
  stem = module.replace(".", "/")
  return next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in files), None)


def _mentions(source: bytes) -> Iterator[str]:
  """What is imported, and each attribute of it that is read or set."""
  aliases = _aliases(source)
  yield from aliases.values()
  for node in ast.walk(ast.parse(source)):
    if isinstance(node, ast.Attribute):
      root, _, rest = ast.unparse(node).partition(".")
      if root in aliases and rest.replace(".", "_").isidentifier():
        yield f"{aliases[root]}.{rest}"


@functools.cache
def _aliases(source: bytes) -> dict[str, str]:
  """The dotted name behind each name that is imported, also inside a function."""
  aliases: dict[str, str] = {}
  for node in ast.walk(ast.parse(source)):
    if isinstance(node, ast.ImportFrom):
      aliases |= {name.asname or name.name: f"{node.module}.{name.name}" for name in node.names}
    elif isinstance(node, ast.Import):
      for name in node.names:
        package = name.name.partition(".")[0]
        aliases[name.asname or package] = name.name if name.asname else package
  return aliases
