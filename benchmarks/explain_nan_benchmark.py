"""The time that jax.debug.explain_nan takes. Stock has nothing to compare it with."""

import pathlib
import runpy
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import explain_workloads
import side_by_side
from side_by_side import Figures

GUIDE = pathlib.Path(__file__).parents[1] / "examples" / "nan_gradients" / "lifetimes.py"
STEPS = (10_000, 100_000, 1_000_000)
DEPTHS = (3, 6, 12, 24)

Case = tuple[Any, ...]  # A function and its arguments.


def small() -> Case:
  return jax.grad(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0).sum()), jnp.array([4.0, -1.0])


def guide() -> Case:
  model = runpy.run_path(str(GUIDE))
  return model["jacobian"](model["log_damage"]), model["theta"], model["noise"]


def scan(steps: int) -> Case:
  """The NaN is born halfway, and carried to the end."""
  w = np.full((32, 32), 0.01, np.float32)
  step = lambda h, x: (jnp.tanh(w @ h + jnp.log(x)), None)
  xs = jnp.ones(steps).at[steps // 2].set(-1)
  return jax.jit(lambda xs: jax.lax.scan(step, jnp.zeros(32), xs)[0]), xs


def first_call_seconds(fun: Callable[..., Any], *args: Any) -> float:
  jax.clear_caches()
  start = time.perf_counter()
  assert jax.debug.explain_nan(fun, *args)
  return time.perf_counter() - start


CASES = {"a small function": small, "the guide's model": guide,
         **{f"a scan of {n:,} steps": lambda n=n: scan(n) for n in STEPS}}


def transformer_seconds(depth: int) -> Figures:
  """CPU time, with attention overflowing in the middle block."""
  step, *args = explain_workloads.training(depth, jnp.bfloat16)
  explain_workloads.overflow_attention(args[0], depth // 2, jnp.bfloat16)
  seconds = {}
  for name, run in dict(compile=lambda: step.lower(*args).compile(),
                        explain=lambda: jax.debug.explain_nan(step, *args)).items():
    jax.clear_caches()
    start = time.process_time()
    assert run()
    seconds[f"{name} {depth}"] = time.process_time() - start
  return seconds


def measure(is_fork: bool) -> Figures:
  if not is_fork:
    return {}
  figures = {name: first_call_seconds(*case()) for name, case in CASES.items()}
  for depth in DEPTHS:
    figures |= transformer_seconds(depth)
  return figures


def report(stock: Figures, fork: Figures) -> None:
  print("explain_nan, compilation included")
  for name in CASES:
    print(f"  {name:28}{fork[name]:6.2f} s")
  print("A transformer's training step, in CPU time")
  for depth in DEPTHS:
    compiling, explaining = fork[f"compile {depth}"], fork[f"explain {depth}"]
    print(f"  {depth:2} layers: {compiling:5.1f} s to compile, {explaining:5.1f} s to explain, "
          f"{explaining / compiling:.2f}x")


if __name__ == "__main__":
  side_by_side.run(measure, report)
