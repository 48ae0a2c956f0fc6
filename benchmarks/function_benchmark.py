"""Values and gradients of the rewritten functions: the fork's time as a multiple of stock's."""

import functools
import gc
import os
import statistics
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

# Idle threads spin, and would count as the time to compile.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0"}

import jax
import jax.numpy as jnp

import side_by_side
from function_workloads import WORKLOADS, Workload

Key = tuple[str, str]  # The workload, and "value" or "gradient".


class Built(NamedTuple):
  seconds: float  # To trace and compile.
  code: str
  exported: bytearray


def gradient(workload: Workload, x: Any, *rest: Any) -> Any:
  # The sine keeps the cotangent from being a constant that XLA folds.
  return jax.grad(lambda x: jnp.sin(workload.function(x, *rest)).sum())(x)


def programs() -> Iterator[tuple[Key, jax.stages.Wrapped, list[Any]]]:
  for name, workload in WORKLOADS.items():
    args = jax.device_put(workload.arguments())
    kinds = dict(value=workload.function, gradient=functools.partial(gradient, workload))
    for kind, f in kinds.items():
      yield (name, kind), jax.jit(lambda *args, f=f: f(*args)), args


def build(f: jax.stages.Wrapped, args: list[Any]) -> Built:
  gc.collect()
  gc.freeze()  # A full collection takes longer than a small function does to compile.
  start = time.process_time()
  lowered = f.lower(*args)
  lowered.compile()
  seconds = time.process_time() - start
  return Built(seconds, lowered.as_text(), jax.export.export(f)(*args).serialize())


def build_all() -> dict[Key, Built]:
  built = {}
  for key, f, args in programs():
    try:
      built[key] = build(f, args)
    except (TypeError, ValueError, NotImplementedError):
      continue  # Stock lacks this derivative.
  return built


def report() -> None:
  stock, rows = side_by_side.from_stock(build_all), []
  for key, f, args in programs():
    if key in stock:
      ours, theirs = build(f, args), stock[key]
      sides = jax.jit(jax.export.deserialize(theirs.exported).call), f
      run = 1. if ours.code == theirs.code else side_by_side.ratio_in_turns(
          *(functools.partial(g, *args) for g in sides))
      note = "stock's code" if ours.code == theirs.code else ""
      rows.append((run, ours.seconds / theirs.seconds, ours.seconds, ", ".join(key), note))
  print(f"{'':42}{'run':>8}{'compile':>9}{'seconds':>9}")
  for run, compiling, seconds, name, note in sorted(rows, reverse=True):
    print(f"{name:42}{run:8.2f}{compiling:9.2f}{seconds:9.2f}  {note}".rstrip())
  run, compiling = map(statistics.geometric_mean, list(zip(*rows))[:2])
  print(f"{f'geometric mean of {len(rows)}':42}{run:8.2f}{compiling:9.2f}")


if __name__ == "__main__":
  os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
  side_by_side.run(lambda is_fork: {}, lambda stock, fork: report())
