"""The part of the sweep that runs with every change."""

import itertools
import subprocess
import sys

from differential import programs, sides, subjects


def first(count, only, is_wanted):
  keys = subjects.keys(100 * count, only=only)
  return list(itertools.islice((key for key in keys if is_wanted(programs.draw(key))), count))


def is_fused(program):
  """XLA may compute the operand anew for each use, and round it differently each time."""
  return program.jit and program.inputs[0].producer.rounding and program.order < 2


def is_pivoted_gradient(program):
  """Up to 3 by 3 there are closed forms, and half precision has no factorization."""
  size = program.inputs[0].values.shape[-1]
  return program.jit and program.order == 1 and size > 3 and program.dtype.itemsize > 2


def test_fork_is_no_worse_than_stock(stock, pytestconfig):
  """Some programs of any kind, and more of the two kinds that a test of chosen points misses."""
  keys = [*subjects.keys(20), *first(20, "log_softmax|logsumexp", is_fused),
          *first(5, "ill-conditioned", is_pivoted_gradient)]
  command = [sys.executable, "-P", "-m", "differential.sweep", stock,
             "--cache", pytestconfig.cache.mkdir("differential"), "--programs", *keys]
  done = subprocess.run(command, env=sides.environment(None), text=True, capture_output=True)
  assert done.returncode == 0, done.stdout + done.stderr
