"""Surveys the fork and stock once each, however many workers run the tests."""

import fcntl
import os
import pathlib
import pickle
import subprocess
import sys
import types

import pytest

import outcomes

TESTS = pathlib.Path(__file__).parent.parent


def _survey(output, *other, first_on_path=()):
  if not output.exists():
    path = outcomes.python_path(*first_on_path, TESTS)
    subprocess.run(
        [sys.executable, "-m", "drop_in.survey", output, *other], check=True, cwd=output.parent,
        env=os.environ | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu", "PYTHONHASHSEED": "0"})
  return types.SimpleNamespace(**pickle.loads(output.read_bytes()))


@pytest.fixture(scope="session")
def sides(stock, tmp_path_factory):
  """What `survey` found on stock, and on the fork."""
  folder = tmp_path_factory.getbasetemp()
  if "PYTEST_XDIST_WORKER" in os.environ:
    folder = folder.parent
  with open(folder / "survey.lock", "w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    ours = _survey(folder / "fork.pickle")
    theirs = _survey(folder / "stock.pickle", folder / "fork.pickle", first_on_path=[stock])
  assert ours.is_fork and not theirs.is_fork
  return theirs, ours
