"""Applies the edits to another release, and runs their tests without and with them."""

import dataclasses
import pathlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence

import interface
import outcomes
import patching
import project
import upstream
from manifest import Edit, Place
from outcomes import Outcome


@dataclasses.dataclass(frozen=True)
class ImportFailure:
  """An error, the modules that were being imported, and the line that the innermost had reached."""
  message: str
  modules: frozenset[str] = frozenset()
  file: str = ""
  line: int = 0


@dataclasses.dataclass(frozen=True)
class Finding:
  edit: Edit
  missing: Sequence[Place]
  changed: Sequence[Place]
  import_failure: ImportFailure | None
  on_stock: Outcome
  on_fork: Outcome | None  # None if the edit had to be left out.

  @property
  def verdict(self) -> str:
    if self.on_stock.status == "passed":
      return "drop"
    if self.missing:
      return "rewrite"
    if self.import_failure or self.on_fork is None:
      return "blocked"
    if self.on_fork.status in ("failed", "error"):
      return "mend"
    proven = (self.on_stock.status, self.on_fork.status) == ("failed", "passed")
    return "keep" if proven and not self.changed else "review"


def examine(edits: Sequence[Edit], chosen: Sequence[Edit], old: upstream.Release,
            new: upstream.Release, python: str) -> list[Finding]:
  """Tests the `chosen` edits with `python`. All `edits` are applied, as one may need another."""
  missing = {edit: patching.missing(edit, new.files) for edit in edits}
  usable = [edit for edit in edits if not missing[edit]]
  failures: dict[Edit, ImportFailure] = {}
  modules = project.modules()
  with tempfile.TemporaryDirectory() as name:
    folder = pathlib.Path(name).resolve()
    _write(new.files, folder)
    if failure := _try_importing(usable, folder, python):
      raise project.BuildError(f"stock jax {new.version} cannot be imported: {failure.message}. "
                               "If a package is missing, add it to requirements-dev.txt.")
    on_stock = _run_tests(chosen, folder, python, f"stock {new.version}")
    while True:
      _write(patching.apply(usable, new.files, modules), folder)
      if not (failure := _try_importing(usable, folder, python)):
        break
      # Set the culprits aside, or they would hide how the other edits fare.
      failures |= dict.fromkeys(_culprits(failure, usable, folder), failure)
      usable = [edit for edit in usable if edit not in failures]
    on_fork = _run_tests([edit for edit in chosen if edit in usable], folder, python, "the fork")

  # A module that is imported on first use fails only in the test.
  known = {failure.message: failure for failure in failures.values()}
  failures |= {edit: known[ran.message] for edit, ran in on_fork.items() if ran.message in known}

  def changed(edit: Edit) -> list[Place]:
    return [place for place in edit.behind if place not in missing[edit]
            and patching.text_at(place, old.files) != patching.text_at(place, new.files)]

  return [Finding(edit, missing[edit], changed(edit), failures.get(edit), on_stock[edit],
                  on_fork.get(edit)) for edit in chosen]


def _write(files: patching.Files, folder: pathlib.Path) -> None:
  """Touches only what differs, so that Python's compiled files stay valid."""
  for path, content in files.items():
    file = folder / path
    if not file.exists() or file.read_bytes() != content:
      file.parent.mkdir(parents=True, exist_ok=True)
      file.write_bytes(content)


def _try_importing(edits: Sequence[Edit], folder: pathlib.Path,
                   python: str) -> ImportFailure | None:
  modules = dict.fromkeys(interface.module_of(edit.target.file) for edit in edits)
  program = "\n".join(f"import {module}" for module in modules)
  # -E, because with PYTHONDONTWRITEBYTECODE every later run would compile all of JAX again.
  run = subprocess.run([python, "-E", "-c", program], cwd=folder, capture_output=True, text=True)
  if not run.returncode:
    return None
  trace = run.stderr.rpartition("Traceback (most recent call last):")[2].replace(f"{folder}/", "")
  error = re.search(r"(?m)^\S.*", trace)
  message = error[0] if error else f"Python ended with status {run.returncode}"
  if not (frames := re.findall(r'File "(jax/\S+)", line (\d+), in <module>', trace)):
    return ImportFailure(message)
  file, line = frames[-1]
  importing = frozenset(interface.module_of(path) for path, _ in frames)
  return ImportFailure(message, importing, file, int(line))


def _culprits(failure: ImportFailure, edits: Sequence[Edit], folder: pathlib.Path) -> list[Edit]:
  """The edits that `failure` points to, as narrowly as it allows."""
  lines = (folder / failure.file).read_text().splitlines() if failure.file else []
  # A wrapper is applied on the line after its import, which ends in the edit's name.
  named = [line.rpartition(" ")[2] for line in lines[:failure.line][-2:]]
  return ([edit for edit in edits if edit.module in failure.modules]
          or [edit for edit in edits if edit.target.file == failure.file and edit.name in named]
          or [edit for edit in edits if edit.target.file == failure.file]
          or list(edits))


def _run_tests(edits: Sequence[Edit], folder: pathlib.Path, python: str,
               side: str) -> dict[Edit, Outcome]:
  results: dict[Edit, Outcome] = {}
  # A run for each file: pytest gives up on all ids if one cannot be imported.
  for file in dict.fromkeys(edit.test.partition("::")[0] for edit in edits):
    print(f"On {side}: {len(results)} of {len(edits)} edits done, now {file}", file=sys.stderr)
    chosen = [edit for edit in edits if edit.test.startswith(f"{file}::")]
    found = outcomes.run_pytest([edit.test for edit in chosen], cwd=project.ROOT,
                                python=python, jax_path=folder)
    for edit in chosen:
      outcome = outcomes.summarise(edit.test, found)
      results[edit] = Outcome(outcome.status, outcome.message.replace(f"{folder}/", ""))
  return results
