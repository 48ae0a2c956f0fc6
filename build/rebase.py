"""Reports how each edit fares on another upstream release. Changes nothing."""

import argparse
import dataclasses
import difflib
import os
import pathlib
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Sequence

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
  def run(chosen: Sequence[Edit], files: patching.Files) -> dict[str, Outcome]:
    with tempfile.TemporaryDirectory() as folder:
      for path, content in files.items():
        file = pathlib.Path(folder, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
      # A run for each file: pytest gives up on all ids if one cannot be imported.
      results: dict[str, Outcome] = {}
      for file_name in sorted({edit.test.partition("::")[0] for edit in chosen}):
        tests = [edit.test for edit in chosen if edit.test.startswith(file_name)]
        found = outcomes.run_pytest(tests, cwd=project.ROOT, python=python,
                                    jax_path=pathlib.Path(folder))
        results |= {test: outcomes.summarise(test, found) for test in tests}
      return results

  applying = [edit for edit in edits if not patching.missing(edit, new.files)]
  on_stock = run(edits, new.files)
  on_fork = run(applying, patching.apply(applying, new.files, project.modules()))
  return [Finding(edit, patching.missing(edit, new.files), diff(edit, old, new),
                  on_stock[edit.test], on_fork[edit.test] if edit in applying else None)
          for edit in edits]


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
