"""The part of the sweep that runs with every change."""

import subprocess
import sys

import pytest

from differential import sides, subjects


@pytest.mark.parametrize("only, count", [("", 30), ("softmax|logsumexp", 20), ("det", 18)],
                         ids=["any", "softmax", "det"])
def test_fork_is_no_worse_than_stock(only, count, stock):
  command = [sys.executable, "-P", "-m", "differential.sweep", stock,
             "--programs", *subjects.keys(count, only=only)]
  done = subprocess.run(command, env=sides.environment(None), text=True, capture_output=True)
  assert done.returncode == 0, done.stdout + done.stderr
