"""What the fork costs a program that touches no fix: Python calls and seconds, over stock's."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import side_by_side
from side_by_side import Figures

X = np.ones((4, 4), np.float32)


def mlp(x: jax.Array) -> jax.Array:
  for _ in range(3):
    x = jax.nn.relu(x @ x.T + 1)
  return jnp.mean(x[1:] ** 2)


def scan(x: jax.Array) -> jax.Array:
  return lax.scan(lambda h, row: (jnp.tanh(x @ h + row), None), x[0], x)[0].sum()


def cond(x: jax.Array) -> jax.Array:
  return lax.cond(x[0, 0] > 0, lambda: jnp.sin(x), lambda: x * 2).sum()


def custom_vjp(x: jax.Array) -> jax.Array:
  f = jax.custom_vjp(lambda x: x * x)
  f.defvjp(lambda x: (f(x), x), lambda x, g: (2 * x * g,))
  return f(x).sum()


def sharded(f: Callable[[jax.Array], jax.Array]) -> Callable[[jax.Array], jax.Array]:
  mesh = jax.sharding.AbstractMesh((1,), ("i",), (jax.sharding.AxisType.Auto,))
  return jax.shard_map(lambda x: lax.psum(f(x), "i"), mesh=mesh, in_specs=jax.P("i"),
                       out_specs=jax.P())


def trace(f: Callable[..., Any]) -> Callable[[], Any]:
  return lambda: jax.jit(lambda x: f(x)).trace(X)  # A new function is in no cache.


def steps() -> dict[str, Callable[[], Any]]:
  x, batched = jnp.asarray(X), lambda x: jax.vmap(mlp)(x[None])
  return {
      "trace jit": trace(mlp),
      "trace grad": trace(jax.grad(mlp)),
      "trace jvp": trace(lambda x: jax.jvp(mlp, (x,), (x,))),
      "trace vmap": trace(batched),
      "trace grad of scan": trace(jax.grad(scan)),
      "trace grad of cond": trace(jax.grad(cond)),
      "trace grad of custom_vjp": trace(jax.grad(custom_vjp)),
      "trace shard_map": trace(sharded(mlp)),
      "trace scan in shard_map": trace(sharded(scan)),
      "trace and lower grad": lambda: trace(jax.grad(mlp))().lower(),
      "run eagerly": lambda: mlp(x),
      "run grad eagerly": lambda: jax.grad(mlp)(x),
      "run vmap eagerly": lambda: batched(x),
  }


def in_new_process(code: str) -> float:
  """The number that `code` prints. Like a user's process, it may keep bytecode."""
  env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
  return float(subprocess.check_output([sys.executable, "-P", "-c", code], env=env))


def measure(is_fork: bool) -> Figures:
  figures = {
      "seconds import jax": min(in_new_process("import jax, time; print(time.process_time())")
                                for _ in range(2)),
      "calls import jax": in_new_process(
          "import cProfile; profile = cProfile.Profile(builtins=False).run('import jax');"
          "print(sum(entry.callcount for entry in profile.getstats()))")}
  gc.disable()
  for name, step in steps().items():
    figures[f"seconds {name}"] = side_by_side.best_seconds(step)
    figures[f"calls {name}"] = side_by_side.count_calls(step)
  return figures


def report(stock: Figures, fork: Figures) -> None:
  print(f"{'':26}{'calls, stock':>13}{'ratio':>7}{'time, stock':>14}{'ratio':>7}")
  for name in (key.removeprefix("calls ") for key in stock if key.startswith("calls ")):
    calls, seconds = f"calls {name}", f"seconds {name}"
    print(f"{name:26}{stock[calls]:13.0f}{fork[calls] / stock[calls]:7.3f}"
          f"{stock[seconds] * 1e3:11.2f} ms{fork[seconds] / stock[seconds]:7.2f}")


if __name__ == "__main__":
  side_by_side.run(measure, report)
