"""Runs programs on one build of JAX, in a child process that has the settings that users have."""

import os
import pathlib
import pickle
import select
import subprocess
import sys

import jax

from differential import programs, staging

TESTS = pathlib.Path(__file__).parent.parent
SECONDS_PER_PROGRAM = 300  # With its compilation.
PROGRAMS_PER_PROCESS = 150  # Each compiled program keeps memory maps, of which a process has few.


def environment(build):
  """For a child that imports JAX from the folder `build`, or with None the installed one."""
  kept = {name: value for name, value in os.environ.items()
          if not name.startswith(("JAX_", "XLA_"))}
  path = [build, TESTS, os.environ.get("PYTHONPATH")]
  return kept | {"PYTHONPATH": os.pathsep.join(os.path.abspath(p) if p is build else str(p)
                                               for p in path if p),
                 "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(programs.DEVICES)}


class Side:
  """Stock or the fork. A crash or a hang is the outcome of one program, and the rest still run."""

  def __init__(self, build, is_fork, cache=None):
    self.build, self.is_fork, self.cache = build, is_fork, cache
    self.child, self.served = None, 0

  def run(self, key):
    saved = self.cache and self.cache / key
    if saved and saved.exists():
      return pickle.loads(saved.read_bytes())
    if self.child is None or self.served == PROGRAMS_PER_PROCESS:
      self._start()
    self.served += 1
    try:
      print(key, file=self.child.stdin, flush=True)
      if not select.select([self.child.stdout], [], [], SECONDS_PER_PROGRAM)[0]:
        raise TimeoutError
      outcome = pickle.load(self.child.stdout.buffer)
    except (EOFError, OSError) as error:
      self.close()
      return staging.Outcome(error=f"hung or crashed ({type(error).__name__})", died=True)
    if saved:
      partial = saved.with_name(f"{os.getpid()}.partial")
      partial.write_bytes(pickle.dumps(outcome))
      partial.replace(saved)
    return outcome

  def close(self):
    if child := self.child:
      self.child = None
      child.kill()
      child.wait()

  def _start(self):
    self.close()
    self.child, self.served = subprocess.Popen(
        [sys.executable, "-P", "-m", "differential.sides"], env=environment(self.build), text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE), 0
    is_fork, path = pickle.load(self.child.stdout.buffer)
    if is_fork != self.is_fork:
      raise RuntimeError(f"Expected {'the fork' if self.is_fork else 'stock JAX'} at {path}.")


def serve():
  # Replies get the pipe to themselves, whatever a library prints.
  replies = os.fdopen(os.dup(1), "wb", buffering=0)
  os.dup2(2, 1)
  replies.write(pickle.dumps((hasattr(jax, "__fork_version__"), jax.__file__)))
  for line in sys.stdin:
    replies.write(pickle.dumps(staging.run(programs.draw(line.strip()))))


if __name__ == "__main__":
  serve()
