"""The gradient of a while_loop, beside a scan of the same steps and Equinox's checkpointed loop.

Those two are told the number of steps, and the while_loop is not. Stock cannot run it, so all
three run on the fork, whose scan is stock's.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import equinox.internal
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

SHAPES, STEPS, TURNS = [(4,), (8, 64)], [20, 500, 10_000], 15


def step(w: jax.Array, y: jax.Array) -> jax.Array:
  return y + .001 * jnp.tanh(y @ w)


def gradients(steps: int) -> dict[str, Any]:
  def looped(loop: Callable[..., Any], **options: Any) -> Callable[..., jax.Array]:
    return lambda w, y, n: loop(lambda c: c[0] < n, lambda c: (c[0] + 1, step(w, c[1])), (0, y),
                                **options)[1]

  loops = {"scan": lambda w, y, n: lax.scan(lambda y, _: (step(w, y), None), y, length=steps)[0],
           "Equinox": looped(equinox.internal.while_loop, kind="checkpointed", max_steps=steps),
           "while_loop": looped(lax.while_loop)}
  return {name: jax.jit(jax.value_and_grad(lambda *args, f=f: (f(*args) ** 2).sum()))
          for name, f in loops.items()}


def arguments(shape: tuple[int, ...], steps: int) -> Any:
  rng = np.random.default_rng(0)
  return jax.device_put((rng.normal(size=shape[-1:] * 2) / shape[-1] ** .5, rng.normal(size=shape),
                         steps))


def seconds(f: Callable[..., Any], *args: Any) -> float:
  start = time.process_time()
  jax.block_until_ready(f(*args))
  return time.process_time() - start


def compile_seconds(name: str, shape: tuple[int, ...]) -> float:
  jax.clear_caches()
  return seconds(lambda *args: gradients(500)[name].lower(*args).compile(), *arguments(shape, 500))


def compare(shape: tuple[int, ...], steps: int) -> dict[str, float]:
  args = arguments(shape, steps)
  programs = {name: f.lower(*args).compile() for name, f in gradients(steps).items()}
  turns = [{name: seconds(f, *args) for name, f in programs.items()} for _ in range(TURNS)]
  best = {name: min(turn[name] for turn in turns) for name in programs}
  print(f"{shape!s:10}{steps:7}" + "".join(
      f"{best[name] / best['scan']:8.2f}{f.memory_analysis().temp_size_in_bytes // 1000:7} kB"
      for name, f in programs.items()))
  return {name: best[name] / best["scan"] for name in programs}


def main() -> None:
  jax.config.update("jax_cpu_enable_async_dispatch", False)
  names = list(gradients(1))
  print(f"{'state':10}{'steps':>7}" + "".join(f"{name:>18}" for name in names))
  rows = [compare(shape, steps) for shape in SHAPES for steps in STEPS]
  print(f"{'geometric mean':17}" + "".join(
      f"{statistics.geometric_mean(row[name] for row in rows):8.2f}{'':10}" for name in names))
  for shape in SHAPES:
    f = gradients(1)["while_loop"]
    short, long = (min(seconds(f, *arguments(shape, n)) for _ in range(4)) / n
                   for n in (10_000, 100_000))
    turns = np.array([[compile_seconds(name, shape) for name in names] for _ in range(2 * TURNS)])
    _, peer, ours = np.median(turns / turns[:, :1], 0)  # The machine's speed drifts between turns.
    print(f"{shape}: a step of 100,000 takes {long / short:.2f} times one of 10,000. Tracing and "
          f"compiling take {ours:.2f} times the scan's time, and Equinox {peer:.2f}.")


if __name__ == "__main__":
  main()
