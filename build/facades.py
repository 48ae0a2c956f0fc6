"""Writes the public modules of a distribution, around the formulas in our module.

A function that upstream has keeps its decorators, signature and docstring, and gets a new
body. The other methods are written whole. What else upstream's file holds stays as it is,
since pickles made on stock call its private functions.
"""

import ast
from collections.abc import Mapping

import definitions
import manifest
import method_docs
import notes
from manifest import Edit, Place

_INDEX = "jax/scipy/stats/__init__.py"
_SHARED_METHODS = ("logcdf", "cdf", "logsf", "sf", "ppf", "isf")

_IMPORTS = """

import {module} as _formulas  # Fork edit: {edit}
from jax._src import traceback_util as _traceback_util
from {package}.numerics.distributions.support import methods as _methods
from jax._src.typing import Array, ArrayLike

_traceback_util.register_exclusion(__file__)
"""
_FUNCTION = '''

def {name}({parameters}) -> Array:
  r"""{docstring}
  """
{body}'''


def write(edit: Edit, files: Mapping[str, bytes]) -> dict[str, bytes]:
  """The files that `edit` changes or adds: the functions, and the modules that export them."""
  ours = files[edit.module.replace(".", "/") + ".py"]
  distribution = _read(edit, ours)
  assert edit.example
  private, public = (place.file for place in edit.behind[:2])
  densities = ("logpmf", "pmf") if distribution.is_discrete else ("logpdf", "pdf")
  methods = (*densities, *_SHARED_METHODS)

  def body(name: str, given: list[str]) -> str:
    if definitions.spans(ours, name):
      return f"  return _formulas.{name}({', '.join(given)})\n"
    # Some of upstream's signatures end before loc and scale.
    omitted = [value for key, value in distribution.defaults.items() if key not in given]
    arguments = ", ".join([f"_methods.{name.upper()}", *given, *omitted])
    return f"  return _formulas.{distribution.name.upper()}.evaluate({arguments})\n"

  source = files.get(private, b"")
  lines, theirs = definitions.lines(source), definitions.functions(source)
  for name, function in theirs.items():
    if name in methods or (not name.startswith("_") and definitions.spans(ours, name)):
      docstring = definitions.docstring(source, name)
      start = (docstring.end_lineno or 0) if docstring else function.body[0].lineno - 1
      old = slice(start, function.end_lineno)
      lines[old] = [""] * len(lines[old])  # Blanked, so that the later line numbers stay valid.
      lines[start] = body(name, [argument.arg for argument in function.args.args])
  lines.append(_IMPORTS.format(module=edit.module, edit=edit.name, package=manifest.PACKAGE))

  new = [name for name in methods if name not in theirs]
  for name in new:
    names = distribution.parameters(name)
    parameters = [f"{key}: ArrayLike = {distribution.defaults[key]}"
                  if key in distribution.defaults else f"{key}: ArrayLike" for key in names]
    lines.append(_FUNCTION.format(
        name=name, parameters=", ".join(parameters), body=body(name, names),
        docstring=method_docs.docstring(distribution, name, edit.example)))

  kept = {Place(private, name): [method_docs.NOTE] for name in methods
          if definitions.docstring(source, name)}
  written = notes.apply(kept, {private: "".join(lines).encode()})
  if new:
    written[public] = _exporting(files.get(public, b""), private, new, edit)
  if public not in files:
    written[_INDEX] = _exporting(files[_INDEX], "jax/scipy/stats.py", [distribution.name], edit)
  return written


def _exporting(source: bytes, file: str, names: list[str], edit: Edit) -> bytes:
  module = file.removesuffix(".py").replace("/", ".")
  aliases = ", ".join(f"{name} as {name}" for name in names)
  return source + f"\nfrom {module} import {aliases}  # Fork edit: {edit.name}\n".encode()


def _read(edit: Edit, source: bytes) -> method_docs.Distribution:
  """Reads the definition from its text, because the build cannot import JAX."""
  name, module = edit.module.rpartition(".")[2], ast.parse(source)
  for statement in module.body:
    match statement:
      case ast.Assign(targets=[ast.Name(id=target)],
                      value=ast.Call(func=ast.Name(id=kind), keywords=keywords)
                      ) if target == name.upper():
        shapes = next((k.value for k in keywords if k.arg == "shapes"), ast.Dict([], []))
        if isinstance(shapes, ast.Dict):
          names = [str(key.value) for key in shapes.keys if isinstance(key, ast.Constant)]
          return method_docs.Distribution(name, kind == "Discrete", names,
                                          ast.get_docstring(module) or "")
  raise manifest.bad_entry(
      edit.name, f'needs {edit.module} to define {name.upper()} = Continuous(name="{name}", '
      'shapes={"a": positive}, ...), or a Discrete, with the shapes written out')
