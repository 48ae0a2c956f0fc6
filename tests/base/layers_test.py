"""The rules of docs/architecture.md: who may import whom, and which names may be strings."""

import ast
import functools
import graphlib
import re
import sys

import jax.extend
import pytest
from jax.experimental import checkify  # noqa: F401 (it defines primitives)

import manifest
import patching
import project
import upstream

PACKAGE = "jax._src.fork"
FOLDER = project.ROOT / "jax" / "_src" / "fork"
TREES = {".".join(path.relative_to(FOLDER).with_suffix("").parts).removesuffix(".__init__"):
         ast.parse(path.read_text(encoding="utf-8")) for path in FOLDER.rglob("*.py")}


@functools.cache
def imports(module):
  """Those of our modules that it imports, also inside a function."""
  found = set()
  for node in ast.walk(TREES[module]):
    if isinstance(node, ast.Import):
      found |= {alias.name for alias in node.names}
    elif isinstance(node, ast.ImportFrom):
      assert not node.level, f"{module} has a relative import"
      members = {f"{node.module}.{alias.name}" for alias in node.names}
      found |= {name if name.removeprefix(f"{PACKAGE}.") in TREES else node.module
                for name in members}
  return {name.removeprefix(f"{PACKAGE}.") for name in found if name.startswith(f"{PACKAGE}.")}


def area(module):
  return module.partition(".")[0]


def crossings():
  return [(module, other) for module in TREES for other in sorted(imports(module))
          if area(other) not in ("base", area(module))]


def test_imports_are_found():
  assert imports("explain.api") == {"explain.investigation", "explain.report"}
  assert ("strong_zeros.with_checks", "checks.nans") in crossings()


def test_base_imports_no_feature():
  assert [pair for pair in crossings() if area(pair[0]) == "base"] == []


def test_no_cycles():
  graphlib.TopologicalSorter({module: imports(module) for module in TREES}).prepare()


def test_features_meet_only_in_adapters():
  """A back end may import what it lowers."""
  assert [(module, other) for module, other in crossings() if area(module) != "backends"
          and not module.endswith(f".with_{area(other)}")] == []


def test_only_one_module_asks_which_base_it_runs_on():
  asking = {module for module, tree in TREES.items() for node in ast.walk(tree)
            if re.search("^__version_|^_SINCE|extension_version", getattr(node, "attr", ""))}
  assert asking == {"base.releases", "version"}


def compared_strings(tree):
  """The strings that are compared with something, or are the keys or members of a table."""
  for node in ast.walk(tree):
    match node:
      case ast.Compare(comparators=places) | ast.Dict(keys=places) | ast.Set(places):
        pass
      case ast.Call(ast.Attribute(attr="fromkeys"), places):
        pass
      case _:
        continue
    for place in filter(None, places):
      for x in getattr(place, "elts", [place]):
        if isinstance(x, ast.Constant) and isinstance(x.value, str):
          yield x.value


@pytest.fixture(scope="module")
def watched_text(stock):
  files = upstream.find([stock]).files
  return "\n".join(patching.text_at(place, files) or ""
                   for edit in manifest.load() for place in edit.behind if place.name)


def test_names_of_primitives_are_watched(watched_text):
  """A reference is watched by itself. For a string, the manifest must name the definition."""
  from jax._src.fork.base import structure

  names = {x.name for name, module in sys.modules.copy().items() if name.startswith("jax._src.")
           for x in vars(module).values() if isinstance(x, jax.extend.core.Primitive)}
  used = {(module, text) for module, tree in TREES.items() for text in compared_strings(tree)
          if text in names | set(structure.ROWS)}
  assert ("base.structure", "scan") in used
  assert sorted(pair for pair in used if not re.search(f"['\"]{pair[1]}['\"]", watched_text)) == []


def test_names_of_quiet_functions_are_watched(watched_text):
  from jax._src.fork.checks import quiet_library

  names = {name for names in quiet_library._JUDGED_BY_RESULT.values() for name in names or ()}
  assert {name for name in names if f"def {name}(" not in watched_text} == set()
