"""Runs pytest against a chosen JAX, and says how each test ended."""

import dataclasses
import json
import os
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Outcome:
  # "passed", "failed" or "skipped"; "error" if the test's body never ran.
  status: str
  message: str = ""


def run_pytest(arguments: Sequence[str], *, cwd: pathlib.Path,
               jax_path: pathlib.Path | None = None,
               python: str = sys.executable) -> dict[str, Outcome]:
  """Returns outcomes by test id. A file that cannot be imported has its path as id.

  `jax_path` is a folder that holds the `jax` to test, in place of the installed one.
  """
  environment = dict(os.environ)
  if jax_path:
    environment["PYTHONPATH"] = python_path(jax_path)
  with tempfile.TemporaryDirectory() as folder:
    log = pathlib.Path(folder, "log.jsonl")
    run = subprocess.run(
        [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--report-log={log}",
         "--continue-on-collection-errors", *arguments],
        cwd=cwd, env=environment, capture_output=True, text=True)
    reports = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []

  outcomes: dict[str, Outcome] = {}
  for report in reports:
    add_report(outcomes, report)
  if (run.returncode not in (0, 1, 5) and not outcomes) or run.returncode < 0:
    outcomes["pytest"] = Outcome("error", _message(run.stdout + run.stderr)
                                 or f"ended with status {run.returncode}")
  return outcomes


def add_report(outcomes: dict[str, Outcome], report: Mapping[str, Any]) -> None:
  """Takes one of pytest's serialised reports into `outcomes`."""
  ran = report.get("when") == "call"
  if "outcome" in report and (ran or report["outcome"] != "passed"):
    status = "error" if report["outcome"] == "failed" and not ran else report["outcome"]
    # Subtests and teardown report under the same id. The first bad news stands.
    if outcomes.get(report["nodeid"], Outcome("passed")).status == "passed":
      outcomes[report["nodeid"]] = Outcome(status, _message(report.get("longrepr")))


def python_path(*folders: pathlib.Path) -> str:
  """PYTHONPATH with `folders` in front."""
  paths = [*map(str, folders), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
  return os.pathsep.join(os.path.abspath(path) for path in paths if path)


def summarise(test: str, outcomes: Mapping[str, Outcome]) -> Outcome:
  """One outcome for `test`, which may be a class or have parameters."""
  own = [outcome for name, outcome in outcomes.items()
         if name in (test, test.partition("::")[0], "pytest")
         or name.startswith((f"{test}[", f"{test}::"))]
  for status in ("error", "failed", "passed", "skipped"):
    for outcome in own:
      if outcome.status == status:
        return outcome
  return Outcome("error", "pytest did not run it")


def _message(details: object) -> str:
  if isinstance(details, dict):
    return (details.get("reprcrash") or {}).get("message", "").strip().partition("\n")[0]
  if isinstance(details, list | tuple):  # A skip: its file, line and reason.
    return str(details[-1])
  return error_line(str(details or ""))


def error_line(output: str) -> str:
  """The line of pytest's output that best says what went wrong."""
  lines = output.strip().splitlines()
  errors = [line[1:].strip() for line in lines if line.startswith("E ")]
  return (errors or lines or [""])[-1]
