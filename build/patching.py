"""Applies the manifest's edits to upstream's source text."""

import collections
from collections.abc import Mapping, Sequence

import definitions
import facades
import manifest
import project
from manifest import Edit, Place

Files = Mapping[str, bytes]


def text_at(place: Place, files: Files) -> str | None:
  """The upstream text that `place` names, or None if there is none."""
  if (source := files.get(place.file)) is None:
    return None
  if place.name is None:
    return source.decode()
  lines = definitions.lines(source)
  spans = definitions.spans(source, place.name)
  return "".join(line for span in spans for line in lines[span]) or None


def missing(edit: Edit, files: Files) -> list[Place]:
  """The places that `edit` names and `files` lacks."""
  places = list(dict.fromkeys([edit.target, *edit.behind]))
  if edit.kind == "distribution" and not any(place.file in files for place in places[:2]):
    del places[:2]  # A new distribution, whose two modules the build writes whole.
  return [place for place in places if text_at(place, files) is None]


def apply(edits: Sequence[Edit], stock: Files, ours: Files) -> dict[str, bytes]:
  """Returns the fork's package: stock, edited, with our modules beside it."""
  by_file: dict[str, list[Edit]] = collections.defaultdict(list)
  for edit in edits:
    _check(edit, stock, ours, earlier=by_file[edit.target.file])
    by_file[edit.target.file].append(edit)
  if clashes := stock.keys() & ours.keys():
    raise project.BuildError(f"our {min(clashes)} would replace upstream's file unannounced. "
                             "Move it into jax/_src/fork/, and bring it in with an edit.")

  files = {**stock, **ours}
  for path, its_edits in by_file.items():
    files[path] = _stamp(its_edits) + _edited(files.get(path, b""), its_edits).encode()
  for edit in (edit for edit in edits if edit.kind == "distribution"):
    for path, text in facades.write(edit, files).items():
      files[path] = text if path in by_file else _stamp([edit]) + text
  return files


def _stamp(edits: Sequence[Edit]) -> bytes:
  """The notice that section 4 of the Apache licence asks for."""
  names = ", ".join(edit.name for edit in edits)
  return f"# Modified by an unofficial fork of JAX. Edits: {names}.\n".encode()


def _check(edit: Edit, stock: Files, ours: Files, earlier: Sequence[Edit]) -> None:
  if absent := missing(edit, stock):
    raise manifest.bad_entry(edit.name, f"names {absent[0]}, which upstream does not have")
  stem = edit.module.replace(".", "/")
  module = ours.get(f"{stem}.py", ours.get(f"{stem}/__init__.py"))
  if module is None:
    raise manifest.bad_entry(edit.name, f"needs {stem}.py, which the fork does not have")
  for name in edit.imports:
    if not (definitions.spans(module, name) or definitions.imports(module, name)):
      raise manifest.bad_entry(edit.name, f"needs {name}, which {edit.module} does not define")
  for other in earlier:
    kinds = {edit.kind, other.kind}
    if "distribution" in kinds or ("replace" in kinds and edit.target == other.target):
      raise manifest.bad_entry(edit.name, f"and edit [{other.name}] both change {edit.target}")


def _edited(source: bytes, edits: Sequence[Edit]) -> str:
  # Lines are blanked or extended, never moved, so every span stays valid.
  lines = definitions.lines(source)
  appended = []
  for edit in manifest.innermost_first(edits):
    name = edit.target.name
    if edit.kind == "append":
      appended.append(f"\n{_append(edit, source)}")
    elif name:
      spans = definitions.spans(source, name.partition(".")[0])
      if edit.kind == "replace":
        for span in spans:
          lines[span] = [""] * len(lines[span])
        lines[spans[0].start] = _import(edit, alias=name)
      else:
        lines[spans[-1].stop - 1] += (
            f"\n{_import(edit, alias='_fork_wrapper')}"
            f"{_unseen(name)} = _fork_wrapper({name})\ndel _fork_wrapper\n")
  return "".join(lines + appended)


def _append(edit: Edit, source: bytes) -> str:
  if not any(definitions.imports(source, name) for name in edit.imports):
    return _import(edit)
  assignments = "".join(f"{_unseen(name)} = _fork_module.{name}\n" for name in edit.imports)
  return (f"import {edit.module} as _fork_module  # Fork edit: {edit.name}\n"
          f"{assignments}del _fork_module\n")


def _unseen(name: str) -> str:
  """A way to assign to `name` that editors do not follow, so they show upstream's definition."""
  return name if "." in name else f'globals()["{name}"]'


def _import(edit: Edit, alias: str | None = None) -> str:
  if edit.imports:
    # `name as name` is how a typed package says that it exports a name.
    module, names = edit.module, [f"{name} as {alias or name}" for name in edit.imports]
  else:
    module, _, leaf = edit.module.rpartition(".")
    names = [f"{leaf} as _fork_{leaf}"]
  return f"from {module} import {', '.join(names)}  # Fork edit: {edit.name}\n"
