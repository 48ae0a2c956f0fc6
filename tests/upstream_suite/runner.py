"""Runs one file of somebody else's tests on one JAX, from where the last run stopped."""

import dataclasses
import functools
import hashlib
import os
import pathlib
import signal
import subprocess
import sys
from collections.abc import Mapping

import pytest

import outcomes
from journal import Journal
from outcomes import Outcome
from suites import Suite

_PLUGINS = pathlib.Path(__file__).absolute().parent


@dataclasses.dataclass(frozen=True)
class Run:
  suite: Suite
  file: pathlib.Path
  jax: pathlib.Path  # The folder that holds jax/.
  work: pathlib.Path

  @functools.cached_property
  def journal(self) -> Journal:
    """Named after all that can change a result, so that no stale one is resumed."""
    settings = self.suite.root / "pyproject.toml"  # It can turn warnings into errors.
    sources = b"".join(path.read_bytes() for path in (self.file, settings) if path.exists())
    key = hashlib.sha256(sources + _digest(self.jax)
                         + repr((self.file, self.suite.env, self.suite.arguments)).encode())
    return Journal(self.work / f"{self.file.stem}-{key.hexdigest()[:16]}.jsonl")

  def results(self) -> dict[str, Outcome]:
    """Runs what is left. A failure counts once it has happened without the shortcuts too."""
    self._finish(self.journal, _shortcuts(self.work))
    found = self.journal.outcomes()
    again = Journal(self.journal.path.with_suffix(".again"))
    if again.planned() is None:
      again.plan([test for test in self.journal.planned() or ()
                  if found[test].status in ("failed", "error")])
    self._finish(again, {})
    return found | again.outcomes()

  def _finish(self, journal: Journal, settings: Mapping[str, str]) -> None:
    environment = {**os.environ, **settings, **self.suite.env, "JAX_PLATFORMS": "cpu",
                   "PYTHONHASHSEED": "0", "PYTHONPATH": outcomes.python_path(self.jax, _PLUGINS)}
    # -P keeps a checkout's own jax/ off sys.path.
    command = [sys.executable, "-P", "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider",
               "-p", "journal", f"--journal={journal.path}", f"--rootdir={self.suite.root}",
               *self.suite.arguments, str(self.file)]
    while not journal.is_complete():  # A test that crashes costs only itself.
      before = journal.planned(), journal.outcomes()
      run = subprocess.run(command, cwd=self.suite.root, env=environment, text=True,
                           stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
      if run.returncode == -signal.SIGINT or (
          run.returncode == pytest.ExitCode.INTERRUPTED and "KeyboardInterrupt" in run.stdout):
        raise KeyboardInterrupt
      if test := journal.unfinished():
        journal.record(test, Outcome("failed", f"the process died, with status {run.returncode}"))
      if (journal.planned(), journal.outcomes()) == before:
        raise RuntimeError(f"pytest cannot run {self.file}: {outcomes.error_line(run.stdout)}")


def _shortcuts(work: pathlib.Path) -> dict[str, str]:
  """Most of a run is LLVM's, and most programs are the same on both sides."""
  return {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "PYTEST_PLUGINS": "open_cache",
          "JAX_COMPILATION_CACHE_DIR": str(work / "compiled"),
          "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
          "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1"}


@functools.cache
def _digest(folder: pathlib.Path) -> bytes:
  return hashlib.sha256(b"".join(
      path.read_bytes() for path in sorted(folder.glob("jax/**/*.py")))).digest()
