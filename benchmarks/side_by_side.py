"""Runs a benchmark's measurements on stock JAX and on the fork, in one run."""

import argparse
import json
import os
import pathlib
import subprocess
import sys
import time
from collections.abc import Callable

import jax

Figures = dict[str, float]
ROUNDS = 3


def best_seconds(f: Callable[[], object], repeats: int = 20, seconds: float = 0) -> float:
  """The fastest of `repeats` calls, or of as many as fill `seconds`. Noise only adds time."""
  def once() -> float:
    start = time.perf_counter()
    jax.block_until_ready(f())
    return time.perf_counter() - start

  once()  # Warms up.
  times = [once() for _ in range(repeats)]
  while sum(times) < seconds:
    times.append(once())
  return min(times)


def run(measure: Callable[[bool], Figures],
        report: Callable[[Figures, Figures], None]) -> None:
  """Calls `measure(is_fork)` in child processes, then `report(stock, fork)`.

  The two sides take turns, and each figure is its smallest over the rounds.
  """
  parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="a folder that holds stock JAX")
  parser.add_argument("--side", choices=["stock", "fork"], help=argparse.SUPPRESS)
  args = parser.parse_args()
  if args.side:
    is_fork = hasattr(jax, "__fork_version__")
    if is_fork != (args.side == "fork"):
      sys.exit(f"error: {jax.__file__} is not {args.side}. Run `make benchmark`.")
    print(json.dumps(measure(is_fork)))
    return

  best: dict[str, Figures] = {"stock": {}, "fork": {}}
  for _ in range(ROUNDS):
    for side, path in (("stock", str(args.stock.absolute())), ("fork", "")):
      child = subprocess.run(
          [sys.executable, *sys.argv, "--side", side], stdout=subprocess.PIPE,
          env={**os.environ, "PYTHONPATH": path})
      if child.returncode:
        sys.exit(child.returncode)
      for name, value in json.loads(child.stdout).items():
        best[side][name] = min(value, best[side].get(name, value))
  report(best["stock"], best["fork"])
