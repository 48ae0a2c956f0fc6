"""The second part of a rebase: runs each edit's test on another release. Changes nothing."""

import argparse
import os
import pathlib
import subprocess
import sys

import manifest
import project
import rebase_report
import rebase_trial
import upstream
import uses


def prepare_environment(version: str, folder: pathlib.Path) -> tuple[str, upstream.Release]:
  """Installs that release, with its own jaxlib, and returns its Python and its text."""
  python = str(folder / "bin" / "python")
  uv = [sys.executable, "-m", "uv", "--quiet"]
  steps = [[*uv, "venv", "--allow-existing", "--python", sys.executable, str(folder)],
           [*uv, "pip", "install", "--python", python, f"jax==={version}",
            "--requirements", os.fspath(project.ROOT / "requirements-dev.txt")]]
  for step in steps:
    if (run := subprocess.run(step, capture_output=True, text=True)).returncode:
      raise project.BuildError(
          f"cannot install jax {version}:\n{run.stderr}\nIf a library excludes that release, "
          "change its version in requirements-dev.txt.")
  return python, upstream.find(folder.glob("lib/*/site-packages"))


def choose(edits: list[manifest.Edit], names: list[str]) -> list[manifest.Edit]:
  """The edits that `names` give by their own name or their area's; all if there are none."""
  areas = sorted({edit.area for edit in edits})
  if unknown := set(names) - {*areas, *(edit.name for edit in edits)}:
    raise project.BuildError(
        f"there is no edit or area named {', '.join(sorted(unknown))}. Name an entry of "
        f"build/edits/, or one of {', '.join(areas)}.")
  return [edit for edit in edits if not names or edit.name in names or edit.area in names]


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="the present base: a wheel or a folder")
  parser.add_argument("version", help="the upstream release to try")
  parser.add_argument("only", nargs="*", help="test only these edits or areas")
  args = parser.parse_args()
  with project.reporting_errors():
    old = upstream.find([args.stock])
    edits = manifest.load(base=old.version)
    chosen = choose(edits, args.only)
    folder = project.ROOT / ".work" / f"rebase-{args.version}"
    python, new = prepare_environment(args.version, folder)
    used = uses.changes(project.modules(), old.files, new.files)
    findings = rebase_trial.examine(edits, chosen, old, new, python)
    diff = folder / "changes.diff"
    diff.write_text(rebase_report.diff(findings, old, new, used), encoding="utf-8")
    print(rebase_report.render(findings, old, new, os.path.relpath(diff)))


if __name__ == "__main__":
  main()
