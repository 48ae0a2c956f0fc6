"""What checkify's all_checks costs, as checked over unchecked, on stock and on the fork."""

import statistics
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify

import side_by_side
from checkify_workloads import WORKLOADS

DEPTH = 4
DEEP = 16  # The solver and the classifier are also compiled at this depth.
TURNS = 21
COLUMNS = ("run", "compile", "memory")


def compiled(f: Any, args: Any) -> tuple[Any, float]:
  jax.clear_caches()
  start = time.process_time()
  return jax.jit(f).lower(*args).compile(), time.process_time() - start


def run_seconds(f: Any, args: Any) -> float:
  """CPU time, which other load disturbs less than it does the clock."""
  start = time.process_time()
  jax.block_until_ready(f(*args))
  return time.process_time() - start


def footprint(f: Any) -> float:
  memory = f.memory_analysis()
  return memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes


def measure(is_fork: bool) -> side_by_side.Figures:
  jax.jit(checkify.checkify(jnp.sin, checkify.all_checks))(1.)  # Pays for starting up.
  figures = {}
  for name, workload in WORKLOADS.items():
    f, (params, x) = workload(np.random.default_rng(0), DEPTH)
    params, x = args = jax.device_put((params, x))
    programs = {}
    variants = dict(plain=f, checked=checkify.checkify(f, checkify.all_checks))
    if is_fork:
      variants["unlocated"] = checkify.checkify(
          f, checkify.all_checks, locate=False)  # type: ignore[call-arg]
    for variant, g in variants.items():
      programs[variant], figures[f"{name} compile {variant}"] = compiled(g, args)
      figures[f"{name} memory {variant}"] = footprint(programs[variant])
    # In turns, because a machine's speed can change severalfold within seconds.
    turns = [[run_seconds(program, args) for program in programs.values()] for _ in range(TURNS)]
    for variant, seconds in zip(programs, zip(*turns)):
      figures[f"{name} run {variant}"] = statistics.median(seconds)
    for checked in list(programs.values())[1:]:
      assert checked(params, x)[0].get() is None, f"{name} raises a false alarm"
      assert checked(params, x.at[0].set(np.inf))[0].get(), f"{name} misses a fault"
    if name in ("mlp", "solver"):
      f, args = workload(np.random.default_rng(0), DEEP)
      _, figures[f"{name} deep"] = compiled(checkify.checkify(f, checkify.all_checks), args)
  return figures


def report(stock: side_by_side.Figures, fork: side_by_side.Figures) -> None:
  rows = {name: [side[f"{name} {column} checked"] / side[f"{name} {column} plain"]
                 for column in COLUMNS for side in (stock, fork)] for name in WORKLOADS}
  rows["geometric mean"] = [statistics.geometric_mean(each) for each in zip(*rows.values())]
  print(f"{'':16}" + "".join(f"{column + ' ' + side:>15}" for column in COLUMNS
                             for side in ("stock", "fork")))
  for name, ratios in rows.items():
    print(f"{name:16}" + "".join(f"{ratio:14.2f}x" for ratio in ratios))
  means = [statistics.geometric_mean(fork[f"{name} {column} unlocated"]
                                     / fork[f"{name} {column} plain"] for name in WORKLOADS)
           for column in COLUMNS]
  print("with locate=False: " + ", ".join(map("{} {:.2f}x".format, COLUMNS, means)))
  for name in ("mlp", "solver"):
    growth = [side[f"{name} deep"] / side[f"{name} compile checked"] for side in (stock, fork)]
    print(f"{name} at {DEEP // DEPTH} times the depth compiles in "
          f"{growth[0]:.1f} (stock) and {growth[1]:.1f} (fork) times as long")


if __name__ == "__main__":
  side_by_side.run(measure, report)
