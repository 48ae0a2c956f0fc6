"""Reads what a release offers from its text: public names, flags and parameters."""

import ast
import re
from collections.abc import Iterable, Iterator

import definitions
import uses
from manifest import Place
from patching import Files

_FLAG = re.compile(rb"""_(?:state|flag)\(\s*(?:#.*\s*)*(?:name\s*=\s*)?['"](\w+)['"]""")


def public_names(files: Files) -> set[str]:
  """Each public module, and each name that one exports."""
  found = set()
  for file in files:
    module = module_of(file)
    if file.endswith(".py") and "._" not in module:
      found |= {module, *(f"{module}.{name}" for name in exports(file, files))}
  return found


def flags(files: Files) -> set[str]:
  return {name.decode() for file, source in files.items() if file.endswith(".py")
          for name in _FLAG.findall(source)}


def module_of(file: str) -> str:
  return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def exports(file: str, files: Files) -> set[str]:
  """The names that a module defines, or imports as `name as name`, or keeps as deprecated."""
  found: set[str] = set()
  for node in _unconditional(definitions.parse(files[file])):
    match node:
      case ast.Assign(targets=[ast.Name(id="_deprecations")], value=ast.Dict(keys, values)):
        # An entry that ends in None only explains why the name is gone.
        found |= {str(key.value) for key, value in zip(keys, values)
                  if isinstance(key, ast.Constant) and not ast.unparse(value).endswith("None)")}
      case (ast.FunctionDef(name=name) | ast.ClassDef(name=name)
            | ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name))):
        found.add(name)
      case ast.ImportFrom(module=str(module), names=[ast.alias(name="*")]):
        found |= exports(origin, files) if (origin := uses.file_of(module, files)) else set()
      case ast.ImportFrom(names=names):
        found |= {alias.asname for alias in names if alias.asname}
      case ast.Delete(targets=targets):
        found -= set(map(ast.unparse, targets))
  return {name for name in found if not name.startswith("_")}


def _unconditional(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
  for node in body:
    if isinstance(node, ast.If | ast.Try):
      yield from _unconditional([*node.body, *node.orelse])
    else:
      yield node


def parameters(place: Place, files: Files) -> dict[str, str]:
  """The parameters of the function at `place`, or of each method of the class there, by name."""
  if not place.name or place.file not in files:
    return {}
  body, last = definitions.scope(files[place.file], place.name)
  found = {}
  for node in body:
    if isinstance(node, ast.FunctionDef) and node.name == last:
      found[place.name] = _without_types(node.args)
    elif isinstance(node, ast.ClassDef) and node.name == last:
      found |= {f"{last}.{method.name}": _without_types(method.args) for method in node.body
                if isinstance(method, ast.FunctionDef)}
  return found


def _without_types(arguments: ast.arguments) -> str:
  bare = ast.parse(f"def f({ast.unparse(arguments)}): pass").body[0]
  assert isinstance(bare, ast.FunctionDef)
  for node in ast.walk(bare.args):
    if isinstance(node, ast.arg):
      node.annotation = None
  return f"({ast.unparse(bare.args)})"
