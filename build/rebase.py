"""Reports how each edit fares on another upstream release. Changes nothing."""

import argparse
import contextlib
import dataclasses
import difflib
import os
import pathlib
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Sequence

import manifest
import outcomes
import patching
import project
import upstream
from manifest import Edit
from outcomes import Outcome


@dataclasses.dataclass(frozen=True)
class Finding:
  edit: Edit
  missing: Sequence[manifest.Place]
  diff: str
  on_stock: Outcome
  on_fork: Outcome | None  # None if the edit does not apply.

  @property
  def verdict(self) -> tuple[str, str]:
    if self.on_stock.status == "passed":
      return "drop", "Its test passes on stock. Drop the edit if its other tests do too."
    if self.missing:
      return "rewrite", "Upstream no longer has all that the edit names."
    if self.on_fork is None or self.on_fork.status != "passed":
      return "mend", "The edit applies, but its test does not pass with it."
    if self.on_stock.status != "failed":
      return "review", "Its test did not run on stock, so it may not be needed."
    if self.diff:
      return "review", "The edit works, but the code behind it changed. Read the diff."
    return "keep", "Still needed, and works as it is."


def diff(edit: Edit, old: upstream.Release, new: upstream.Release) -> str:
  def lines(place: manifest.Place, release: upstream.Release) -> list[str]:
    return (patching.text_at(place, release.files) or "").splitlines(keepends=True)

  return "".join(line for place in edit.behind for line in difflib.unified_diff(
      lines(place, old), lines(place, new),
      f"{old.version} {place}", f"{new.version} {place}", n=2))


def examine(edits: Sequence[Edit], old: upstream.Release, new: upstream.Release,
            python: str) -> list[Finding]:
  """Runs each edit's test with `python`, on `new` and on `new` with the edits."""
  def patched(chosen: Sequence[Edit]) -> patching.Files:
    ours = {path: text for path, text in project.modules().items()
            if path not in old.files or any(edit.target.file == path for edit in chosen)}
    return patching.apply(chosen, new.files, ours)

  on_stock = _run_tests(edits, new.files, python)
  usable = [edit for edit in edits if not patching.missing(edit, new.files)]
  on_fork = {}
  if _import_error(patched(usable), python):
    # Set the culprits aside, or they would hide how the other edits fare.
    on_fork = {edit: Outcome("error", message) for edit in usable
               if (message := _import_error(patched([edit]), python))}
    usable = [edit for edit in usable if edit not in on_fork]
  on_fork |= _run_tests(usable, patched(usable), python)
  return [Finding(edit, patching.missing(edit, new.files), diff(edit, old, new),
                  on_stock[edit], on_fork.get(edit)) for edit in edits]


@contextlib.contextmanager
def _on_disk(files: patching.Files) -> Iterator[pathlib.Path]:
  with tempfile.TemporaryDirectory() as folder:
    for path, content in files.items():
      file = pathlib.Path(folder, path)
      file.parent.mkdir(parents=True, exist_ok=True)
      file.write_bytes(content)
    yield pathlib.Path(folder)


def _import_error(files: patching.Files, python: str) -> str | None:
  with _on_disk(files) as folder:
    run = subprocess.run([python, "-c", "import jax.experimental.checkify, jax.scipy.stats"],
                         cwd=folder, capture_output=True, text=True)
  return run.stderr.strip().rpartition("\n")[2] if run.returncode else None


def _run_tests(edits: Sequence[Edit], files: patching.Files, python: str) -> dict[Edit, Outcome]:
  results: dict[Edit, Outcome] = {}
  with _on_disk(files) as folder:
    # A run for each file: pytest gives up on all ids if one cannot be imported.
    for file in {edit.test.partition("::")[0] for edit in edits}:
      chosen = [edit for edit in edits if edit.test.startswith(f"{file}::")]
      found = outcomes.run_pytest([edit.test for edit in chosen], cwd=project.ROOT,
                                  python=python, jax_path=folder)
      results |= {edit: outcomes.summarise(edit.test, found) for edit in chosen}
  return results


def report(findings: Sequence[Finding], version: str) -> str:
  def describe(outcome: Outcome | None) -> str:
    if outcome is None:
      return "not run"
    return textwrap.shorten(": ".join(filter(None, [outcome.status, outcome.message])), 150)

  lines = []
  for found in findings:
    absent = ", ".join(map(str, found.missing))
    lines += [f"[{found.edit.name}] {': '.join(found.verdict)}",
              f"  applies:       {f'no, {version} lacks {absent}' if absent else 'yes'}",
              f"  test:          {found.edit.test}",
              f"    on stock:    {describe(found.on_stock)}",
              f"    with edits:  {describe(found.on_fork)}",
              f"  code behind:   {'changed' if found.diff else 'unchanged'}",
              textwrap.indent(found.diff, "    ")]

  table = [("edit", "applies", "code behind", f"test on stock {version}", "with edits", "verdict")]
  table += [(found.edit.name, "no" if found.missing else "yes",
             "changed" if found.diff else "unchanged", found.on_stock.status,
             found.on_fork.status if found.on_fork else "not run", found.verdict[0])
            for found in findings]
  widths = [max(map(len, column)) for column in zip(*table)]
  return "\n".join(lines + ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table])


def prepare_environment(version: str) -> tuple[str, upstream.Release]:
  """Installs that release, with its own jaxlib, and returns its Python and its text."""
  folder = project.ROOT / ".work" / f"rebase-{version}"
  python = str(folder / "bin" / "python")
  uv = [sys.executable, "-m", "uv", "--quiet"]
  steps = [[*uv, "venv", "--allow-existing", "--python", sys.executable, str(folder)],
           [*uv, "pip", "install", "--python", python, f"jax=={version}",
            "--constraints", os.fspath(project.ROOT / "requirements-dev.txt"),
            "absl-py", "hypothesis", "mpmath", "pytest", "pytest-reportlog"]]
  for step in steps:
    if (run := subprocess.run(step, capture_output=True, text=True)).returncode:
      raise project.BuildError(
          f"cannot install jax {version}:\n{run.stderr}\nName a release that "
          "`pip index versions jax` lists.")
  return python, upstream.find(folder.glob("lib/*/site-packages"))


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="the present base: a wheel or a folder")
  parser.add_argument("version", help="the upstream release to try")
  args = parser.parse_args()
  with project.reporting_errors():
    edits, old = manifest.load(), upstream.find([args.stock])
    print(f"Trying {len(edits)} edits on jax {args.version}...\n", flush=True)
    python, new = prepare_environment(args.version)
    print(report(examine(edits, old, new, python), new.version))


if __name__ == "__main__":
  main()
