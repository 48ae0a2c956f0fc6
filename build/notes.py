"""Adds the notes of notes.toml to upstream's docstrings, where `help()` and editors find them."""

import collections
import textwrap
import tomllib
from collections.abc import Mapping

import definitions
import project
from manifest import Place

PATH = project.ROOT / "build" / "notes.toml"
HEADING = "Note:\n  This function differs from upstream's in this unofficial fork of JAX."
STAMP = b"# Modified by an unofficial fork of JAX. Notes are added to docstrings.\n"


def load(base: str) -> dict[Place, list[str]]:
  notes = collections.defaultdict(list)
  try:
    for note in tomllib.loads(PATH.read_text(encoding="utf-8"))["note"]:
      applies = base in note.get("bases", [base])
      for file, names in note["functions"].items() if applies else ():
        for name in names:
          notes[Place(file, name)].append(note["text"].strip())
  except (tomllib.TOMLDecodeError, KeyError) as error:
    raise project.BuildError(f"cannot read {PATH}: {error}. It must be TOML, and each "
                             "[[note]] needs functions and text.") from None
  return notes


def apply(notes: Mapping[Place, list[str]], files: Mapping[str, bytes]) -> dict[str, bytes]:
  by_file: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
  for place, texts in notes.items():
    by_file[place.file][str(place.name)] = texts
  return {**files, **{file: _noted(file, files.get(file, b""), its_notes)
                      for file, its_notes in by_file.items()}}


def _noted(file: str, source: bytes, notes: Mapping[str, list[str]]) -> bytes:
  lines = definitions.lines(source)
  for name, texts in notes.items():
    if (docstring := definitions.docstring(source, name)) is None:
      raise project.BuildError(f"build/notes.toml names {file}:{name}, which upstream does not "
                               "define with a docstring. Correct the name.")
    last, indent = (docstring.end_lineno or 0) - 1, " " * docstring.col_offset
    before, quotes, after = lines[last].rpartition('"""')
    note = "\n\n".join([HEADING, *(textwrap.indent(text, "  ") for text in texts)])
    ending = f"{before}\n" if before.strip() else ""
    lines[last] = f"{ending}\n{textwrap.indent(note, indent)}\n{indent}{quotes}{after}"
  # Section 4 of the Apache licence asks for the notice, which an edited file has already.
  return (b"" if source.startswith(b"# Modified by") else STAMP) + "".join(lines).encode()
