"""Runs a benchmark's measurements on stock JAX and on the fork, in one run."""

import argparse
import cProfile
import os
import pathlib
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import jax

Figures = dict[str, float]
ROUNDS = 3


def _seconds(f: Callable[[], object]) -> float:
  start = time.perf_counter()
  jax.block_until_ready(f())
  return time.perf_counter() - start


def best_seconds(f: Callable[[], object], repeats: int = 20) -> float:
  """The fastest of `repeats` calls, after one to warm up. Noise only adds time."""
  _seconds(f)
  return min(_seconds(f) for _ in range(repeats))


def count_calls(f: Callable[[], object]) -> int:
  """Calls of Python functions, which unlike times repeat exactly."""
  profile = cProfile.Profile(builtins=False)
  profile.runcall(f)
  return sum(entry.callcount for entry in profile.getstats())


def ratio_in_turns(stock: Callable[[], object], fork: Callable[[], object]) -> float:
  """The median ratio of neighbouring calls, which meet the same noise."""
  jax.block_until_ready((stock(), fork()))
  end, ratios = time.perf_counter() + .5, list[float]()
  while len(ratios) < 7 or time.perf_counter() < end:
    ratios.append(_seconds(fork) / _seconds(stock))
  return statistics.median(ratios)


def from_stock[T](f: Callable[[], T]) -> T:
  """What a function of the running script returns on stock."""
  return pickle.loads(_child(_arguments().stock, "stock", "--call", f.__name__))


def run(measure: Callable[[bool], Figures],
        report: Callable[[Figures, Figures], None]) -> None:
  """Calls `measure(is_fork)` in child processes, then `report(stock, fork)`.

  The two sides take turns, and each figure is its smallest over the rounds.
  """
  args = _arguments()
  if args.side:
    is_fork = hasattr(jax, "__fork_version__")
    if is_fork != (args.side == "fork"):
      sys.exit(f"error: {jax.__file__} is not {args.side}. Run `make benchmark`.")
    result = getattr(sys.modules["__main__"], args.call)() if args.call else measure(is_fork)
    pickle.dump(result, sys.stdout.buffer)
    return

  best: dict[str, Figures] = {"stock": {}, "fork": {}}
  for _ in range(ROUNDS):
    for side, figures in best.items():
      for name, value in pickle.loads(_child(args.stock, side)).items():
        figures[name] = min(value, figures.get(name, value))
  report(best["stock"], best["fork"])


def _arguments() -> argparse.Namespace:
  parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="a folder that holds stock JAX")
  parser.add_argument("--side", choices=["stock", "fork"], help=argparse.SUPPRESS)
  parser.add_argument("--call", help=argparse.SUPPRESS)
  return parser.parse_args()


def _child(stock: pathlib.Path, side: str, *options: str) -> bytes:
  path = str(stock.absolute()) if side == "stock" else ""
  child = subprocess.run([sys.executable, *sys.argv, "--side", side, *options],
                         stdout=subprocess.PIPE, env={**os.environ, "PYTHONPATH": path})
  if child.returncode:
    sys.exit(child.returncode)
  return child.stdout
