"""Reads and validates edits.toml, whose fields CONTRIBUTING.md describes."""

import dataclasses
import pathlib
import re
import tomllib
from typing import Any

import project

PATH = project.ROOT / "build" / "edits.toml"

_NAME = r"[A-Za-z_]\w*"
_FILE = r"jax(/\w+)+\.py"
_MODULE = rf"jax(\.{_NAME})+"
# field: (pattern, an example for the error message)
_FORMS = {
    "why": (r"(?s)\S.*", "One sentence on what is wrong in stock JAX."),
    "test": (r"tests(/\w+)+\.py(::\w+)+(\[\S+\])?", "tests/area/topic_test.py::test_name"),
    "file": (_FILE, "jax/_src/api.py"),
    "append": (rf"{_MODULE}(:{_NAME}(, {_NAME})*)?", "jax._src.module:name, other"),
    "wrap": (rf"{_NAME}(\.{_NAME})?", "function"),
    "replace": (_NAME, "function"),
    "overwrite": (r"whole file", "whole file"),
    "with": (rf"{_MODULE}:{_NAME}", "jax._src.module:name"),
    "watch": (rf"({_FILE}:)?{_NAME}(\.{_NAME})?", "jax/_src/api.py:function"),
}
# kind: the fields that it needs besides its own and why, test and file
_KINDS = {"append": {"watch"}, "wrap": {"with"}, "replace": {"with"}, "overwrite": set()}


@dataclasses.dataclass(frozen=True)
class Place:
  """A definition in an upstream file, or with no name the whole file."""
  file: str
  name: str | None = None

  def __str__(self) -> str:
    return f"{self.file}:{self.name}" if self.name else self.file


@dataclasses.dataclass(frozen=True)
class Edit:
  name: str
  why: str
  test: str
  kind: str
  target: Place
  module: str                  # Our module that the edit brings in,
  imports: tuple[str, ...]     # and the names that it takes from there.
  behind: tuple[Place, ...]    # The upstream code that the edit depends on.

  @property
  def area(self) -> str:
    """The folder of its test, or the file's topic if it has no folder."""
    return self.test.partition("::")[0].split("/")[1].removesuffix("_test.py")


def load(path: pathlib.Path = PATH) -> list[Edit]:
  try:
    entries = tomllib.loads(path.read_text(encoding="utf-8"))
  except tomllib.TOMLDecodeError as error:
    raise project.BuildError(f"{path} is not valid TOML: {error}. Mend it.") from None
  return [_parse(name, entry) for name, entry in entries.items()]


def bad_entry(name: str, problem: str) -> project.BuildError:
  return project.BuildError(
      f"edit [{name}] {problem}. Correct it in build/edits.toml; CONTRIBUTING.md "
      "describes the fields.")


def _parse(name: str, entry: Any) -> Edit:
  kind = _validate(name, entry)
  file = entry["file"]
  target = Place(file, entry[kind] if kind in ("wrap", "replace") else None)
  ours = entry.get("with") or entry.get("append") or file[:-3].replace("/", ".")
  module, _, imports = ours.partition(":")
  watched = [Place(other or file, definition) for other, _, definition
             in (item.rpartition(":") for item in entry.get("watch", ()))]
  return Edit(name, entry["why"], entry["test"], kind, target, module,
              imports=tuple(re.findall(_NAME, imports)),
              behind=tuple(watched if kind == "append" else [target, *watched]))


def _validate(name: str, entry: Any) -> str:
  """Returns the entry's kind."""
  kinds = _KINDS.keys() & entry if isinstance(entry, dict) else set()
  if len(kinds) != 1:
    raise bad_entry(name, f"must be a table with exactly one of {', '.join(_KINDS)}")
  kind, = kinds
  needed = {"why", "test", "file", kind} | _KINDS[kind]
  if missing := needed - entry.keys():
    raise bad_entry(name, f"lacks {', '.join(sorted(missing))}")
  if unknown := entry.keys() - needed - {"watch"}:
    raise bad_entry(name, f"has no use for {', '.join(sorted(unknown))}")
  if not isinstance(entry.get("watch", []), list):
    raise bad_entry(name, "needs a list for watch")
  for field, value in entry.items():
    pattern, example = _FORMS[field]
    for item in value if field == "watch" else [value]:
      if not (isinstance(item, str) and re.fullmatch(pattern, item)):
        raise bad_entry(name, f"has {field} = {item!r}, which should read like {example!r}")
  return kind
