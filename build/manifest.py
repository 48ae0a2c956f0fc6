"""Reads and validates the manifests in edits/, whose fields CONTRIBUTING.md describes."""

import dataclasses
import graphlib
import itertools
import pathlib
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import project

FOLDER = project.ROOT / "build" / "edits"
PACKAGE = "jax._src.fork"

_NAME = r"[A-Za-z_]\w*"
_FILE = r"jax(/\w+)+\.py"
_MODULE = rf"{_NAME}(\.{_NAME})*"
_SHARE = r"0\.\d*[1-9]\d*"
_EXAMPLE = (r"at \((-?\d+\.?\d*(?:, .+)?)\), "
            rf"the density is ({_SHARE}|[1-9]\d*\.\d+) and the cdf ({_SHARE})")
# field: (pattern, an example for the error message)
_FORMS = {
    "why": (r"(?s)\S.*", "One sentence on what is wrong in stock JAX."),
    "test": (r"tests(/\w+)+\.py(::\w+)+(\[\S+\])?", "tests/area/topic_test.py::test_name"),
    "file": (_FILE, "jax/_src/api.py"),
    "append": (rf"{_MODULE}(:{_NAME}(, {_NAME})*)?", "area.module:name, other"),
    "wrap": (rf"{_NAME}(\.{_NAME})?", "function"),
    "replace": (_NAME, "function"),
    "distribution": (_MODULE, "numerics.distributions.gamma"),
    "example": (_EXAMPLE, "at (3.0, a=2.0), the density is 0.149361 and the cdf 0.800852"),
    "with": (rf"{_MODULE}:{_NAME}", "area.module:name"),
    "watch": (rf"({_FILE}:)?{_NAME}(\.{_NAME})?", "jax/_src/api.py:function"),
    "around": (r"[\w-]+", "another-edit"),
    "upstream": (r"\S.*", "Fixed in 0.12.2."),
    "bases": (r"\d+(\.\d+)+", "0.12.1"),
}
_LISTS = {"watch", "around", "bases"}
_OPTIONAL = {"watch", "around", "upstream", "bases"}
# kind: the fields that it needs besides its own and why, test and file
_KINDS = {"append": {"watch"}, "wrap": {"with"}, "replace": {"with"},
          "distribution": {"example"}}


@dataclasses.dataclass(frozen=True)
class Place:
  """A definition in an upstream file, or with no name the whole file."""
  file: str
  name: str | None = None

  def __str__(self) -> str:
    return f"{self.file}:{self.name}" if self.name else self.file


class Example(NamedTuple):
  """One point of a distribution, from which the examples in its docstrings are made."""
  arguments: str
  density: float
  cdf: float


@dataclasses.dataclass(frozen=True)
class Edit:
  name: str
  area: str                    # The name of its manifest.
  why: str
  test: str
  kind: str
  target: Place
  module: str                  # Our module that the edit brings in,
  imports: tuple[str, ...]     # and the names that it takes from there.
  behind: tuple[Place, ...]    # The upstream code that the edit depends on.
  around: tuple[str, ...] = ()  # The edits whose wrappers lie inside this one's.
  upstream: str = ""           # Where the fault stands upstream, if that is known.
  example: Example | None = None
  bases: tuple[str, ...] = ()  # The only bases that it applies to. If empty, all.

  def applies_to(self, base: str) -> bool:
    return not self.bases or base in self.bases


def load(folder: pathlib.Path = FOLDER, base: str | None = None) -> list[Edit]:
  """The edits of `base`, or else of all bases, by area and in the order of their manifest."""
  edits: dict[str, Edit] = {}
  for area, (_, entries) in _read(folder).items():
    for name, entry in entries.items():
      if name in edits:
        raise bad_entry(name, f"is in both {edits[name].area}.toml and {area}.toml")
      edits[name] = _parse(name, area, entry)
  _check_order(edits)
  return [edit for edit in edits.values() if base is None or edit.applies_to(base)]


def titles(folder: pathlib.Path = FOLDER) -> dict[str, str]:
  return {area: title for area, (title, _) in _read(folder).items()}


def innermost_first(edits: Sequence[Edit]) -> list[Edit]:
  by_name = {edit.name: edit for edit in edits}
  order = graphlib.TopologicalSorter({edit.name: edit.around for edit in edits}).static_order()
  return [by_name[name] for name in order if name in by_name]


def bad_entry(name: str, problem: str) -> project.BuildError:
  return project.BuildError(
      f"edit [{name}] {problem}. Correct it in build/edits/; CONTRIBUTING.md "
      "describes the fields.")


def _read(folder: pathlib.Path) -> dict[str, tuple[str, dict[str, Any]]]:
  manifests = {}
  for path in sorted(folder.glob("*.toml")):
    try:
      entries = tomllib.loads(path.read_text(encoding="utf-8"))
    except tomllib.TOMLDecodeError as error:
      raise project.BuildError(f"{path} is not valid TOML: {error}. Mend it.") from None
    manifests[path.stem] = entries.pop("title", path.stem), entries
  return manifests


def _check_order(edits: Mapping[str, Edit]) -> None:
  """The order of two wrappers matters, so it may not be left to that of files and lines."""
  wraps = {name: edit for name, edit in edits.items() if edit.kind == "wrap"}
  for edit in edits.values():
    for inner in edit.around:
      if inner == edit.name or inner not in wraps or wraps[inner].target != edit.target:
        raise bad_entry(edit.name, f"is around [{inner}], which is no other wrapper of "
                        f"{edit.target}")
  for a, b in itertools.combinations(wraps.values(), 2):
    if a.target == b.target and (a.name in b.around) == (b.name in a.around):
      raise bad_entry(b.name, f"and edit [{a.name}] both wrap {a.target}, so the outer one alone "
                      'needs around = ["the-inner-one"]')
  try:
    innermost_first(list(wraps.values()))
  except graphlib.CycleError as error:
    raise bad_entry(error.args[1][0], "lies around itself, by way of other edits") from None


def _parse(name: str, area: str, entry: Any) -> Edit:
  kind = _validate(name, entry)
  file = entry["file"]
  target = Place(file, entry[kind] if kind in ("wrap", "replace") else None)
  module, _, imports = entry.get("with", entry[kind]).partition(":")
  watched = [Place(other or file, definition) for other, _, definition
             in (item.rpartition(":") for item in entry.get("watch", ()))]
  example = None
  if kind == "distribution":
    leaf = module.rpartition(".")[2]
    if file != f"jax/_src/scipy/stats/{leaf}.py":
      raise bad_entry(name, f'needs file = "jax/_src/scipy/stats/{leaf}.py"')
    watched.insert(0, Place(f"jax/scipy/stats/{leaf}.py"))
    arguments, density, cdf = re.findall(_EXAMPLE, entry["example"])[0]
    example = Example(arguments, float(density), float(cdf))
  return Edit(name, area, entry["why"], entry["test"], kind, target, f"{PACKAGE}.{module}",
              imports=tuple(re.findall(_NAME, imports)),
              behind=tuple(watched if kind == "append" else [target, *watched]),
              around=tuple(entry.get("around", ())), upstream=entry.get("upstream", ""),
              example=example, bases=tuple(entry.get("bases", ())))


def _validate(name: str, entry: Any) -> str:
  """Returns the entry's kind."""
  kinds = _KINDS.keys() & entry if isinstance(entry, dict) else set()
  if len(kinds) != 1:
    raise bad_entry(name, f"must be a table with exactly one of {', '.join(_KINDS)}")
  kind, = kinds
  needed = {"why", "test", "file", kind} | _KINDS[kind]
  if missing := needed - entry.keys():
    raise bad_entry(name, f"lacks {', '.join(sorted(missing))}")
  if unknown := entry.keys() - needed - _OPTIONAL:
    raise bad_entry(name, f"has no use for {', '.join(sorted(unknown))}")
  for field, value in entry.items():
    if field in _LISTS and not isinstance(value, list):
      raise bad_entry(name, f"needs a list for {field}")
    pattern, example = _FORMS[field]
    for item in value if field in _LISTS else [value]:
      if not (isinstance(item, str) and re.fullmatch(pattern, item)):
        raise bad_entry(name, f"has {field} = {item!r}, which should read like {example!r}")
  if "bases" in entry and not set() < set(entry["bases"]) <= set(project.bases()):
    raise bad_entry(name, f"has bases = {entry['bases']}, but must name some of {project.bases()}")
  return kind
