"""The first part of a rebase: what the text of another release shows, with nothing run."""

import argparse
import pathlib
import re
import textwrap
from collections.abc import Iterator, Sequence

import definitions
import interface
import manifest
import patching
import project
import upstream
import uses
from manifest import Edit, Place
from patching import Files


def render(edits: Sequence[Edit], ours: Files, old: upstream.Release, new: upstream.Release) -> str:
  used = uses.changes(ours, old.files, new.files)
  sections = {
      "Names that we use or edit, and that are gone": gone(edits, used, new.files),
      "Functions that we use or edit, with other parameters":
          other_parameters(edits, used, ours, old.files, new.files),
      "Names that we add, and that upstream now has": shadowed(edits, ours, old.files, new.files),
      "Public names that upstream has removed": removed_names(old.files, new.files),
      "Flags that upstream has removed": interface.flags(old.files) - interface.flags(new.files),
  }
  lines = [f"From jax {old.version} to {new.version}"]
  for title, found in sections.items():
    items = sorted(set(found))
    lines += ["", f"{title} ({len(items)})", *(textwrap.indent(item, "  ") for item in items)]
  return "\n".join(lines)


def gone(edits: Sequence[Edit], used: Sequence[uses.Change], new: Files) -> Iterator[str]:
  lost = {change.name: change for change in used if change.new is None}
  for name, change in lost.items():
    if name.rpartition(".")[0] not in lost:
      yield f"{name}, used in {_short(change.users)}"
  for edit in edits:
    for place in patching.missing(edit, new):
      yield f"{place if place.file in new else place.file}, behind [{edit.name}]"


def other_parameters(edits: Sequence[Edit], used: Sequence[uses.Change], ours: Files, old: Files,
                     new: Files) -> Iterator[str]:
  """Of a class, only the methods count whose name occurs in our modules."""
  words = {*re.findall(r"\w+", b" ".join(ours.values()).decode()), "__init__", "__call__"}
  needs = [(change.old, change.new, f"used in {_short(change.users)}")
           for change in used if change.new]
  needs += [(place, place, f"behind [{edit.name}]") for edit in edits for place in edit.behind]
  changes: dict[tuple[str, str, str], set[str]] = {}
  for before, after, need in needs:
    now = interface.parameters(after, new)
    for name, then in interface.parameters(before, old).items():
      matters = name == before.name or name.rpartition(".")[2] in words
      if matters and now.get(name, then) != then:
        changes.setdefault((f"{before.file}:{name}", then, now[name]), set()).add(need)
  for (place, then, current), its_needs in changes.items():
    yield f"{place}, {', '.join(sorted(its_needs))}\n  was {then}\n  now {current}"


def shadowed(edits: Sequence[Edit], ours: Files, old: Files, new: Files) -> Iterator[str]:
  """Compares the fork as it is built on `old`, so that generated names count too."""
  built = patching.apply(edits, old, ours)
  for names in (interface.public_names, interface.flags):
    yield from (names(built) - names(old)) & names(new)
  yield from ours.keys() & new.keys()
  for edit in edits:
    for name in edit.imports if edit.kind == "append" and "/_src/" in edit.target.file else ():
      place = Place(edit.target.file, name)
      if not definitions.spans(old[place.file], name) and patching.text_at(place, new):
        yield str(place)


def removed_names(old: Files, new: Files) -> Iterator[str]:
  """A module that is gone stands for its names."""
  lost = interface.public_names(old) - interface.public_names(new)
  return (name for name in lost if name.rpartition(".")[0] not in lost)


def _short(paths: Sequence[str]) -> str:
  return ", ".join(path.removeprefix("jax/_src/fork/") for path in paths)


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="the present base: a wheel or a folder")
  parser.add_argument("other", type=pathlib.Path, help="the release to try: a wheel or a folder")
  args = parser.parse_args()
  with project.reporting_errors():
    old, new = upstream.find([args.stock]), upstream.find([args.other])
    print(render(manifest.load(base=old.version), project.modules(), old, new), end="\n\n")


if __name__ == "__main__":
  main()
