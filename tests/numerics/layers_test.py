"""The modules of numerics import only from their own layer and those below, and in no cycle."""

import ast
import graphlib

import project

PACKAGE = "jax._src.fork.numerics."
LAYERS = {"shardings": 0, "elementwise": 1, "kernels": 2, "distributions": 3, "special": 4, "nn": 4,
          "arrays": 1}
SOURCES = {name.removeprefix(PACKAGE): source for path, source in project.modules().items()
           if (name := path.removesuffix(".py").replace("/", ".")).startswith(PACKAGE)}


def imported(source):
  names = {name for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)
           for alias in node.names for name in (node.module, f"{node.module}.{alias.name}")}
  return {name.removeprefix(PACKAGE) for name in names} & SOURCES.keys()


IMPORTS = {module: imported(source) for module, source in SOURCES.items()}


def test_imports_lead_downward():
  pairs = {(module.partition(".")[0], other.partition(".")[0])
           for module, others in IMPORTS.items() for other in others}
  assert ("special", "kernels") in pairs
  assert {(a, b) for a, b in pairs if a != b and LAYERS[a] <= LAYERS[b]} == set()


def test_there_is_no_cycle():
  graphlib.TopologicalSorter(IMPORTS).prepare()
