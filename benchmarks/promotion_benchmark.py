"""Time to trace a shard_map that needs promotion, against its hand-cast twin on stock."""

import functools
import gc
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

import side_by_side
from side_by_side import Figures

Cast = Callable[[Any], Any]


def rnn(cast: Cast, x: jax.Array) -> jax.Array:
  def step(h: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array]:
    for _ in range(4):
      gate = jax.nn.sigmoid(jnp.eye(8) @ h + v)
      h = gate * h + (1 - gate) * jnp.tanh(jnp.eye(8) @ jax.nn.relu(h) - v)
    return h, h.sum()
  return lax.scan(step, cast(jnp.zeros(8)), x)[1]


def newton(cast: Cast, x: jax.Array) -> jax.Array:
  step = lambda state: (state[0] + 1, (state[1] + x / state[1]) / 2)
  going = lambda state: jnp.abs(state[1] ** 2 - x).max() > 1e-6
  return lax.while_loop(going, step, cast((0, jnp.ones(x.shape))))[1]


def branch(cast: Cast, x: jax.Array) -> jax.Array:
  w = cast(jnp.ones(x.shape))
  return lax.cond(x[0] > 0, lambda: jnp.tanh(w * x + 1) / jnp.exp(w), lambda: jnp.sin(w) * 2)


def nested(depth: int, cast: Cast, x: jax.Array) -> jax.Array:
  if not depth:
    return x
  step = lambda c, _: (jnp.sin(c) + nested(depth - 1, cast, x * c + 1), None)
  return lax.scan(step, cast(jnp.zeros(x.shape)), length=2)[0]


def chain(length: int, cast: Cast, x: jax.Array) -> jax.Array:
  step = lambda c, v: ([*(jnp.sin(y) for y in c[1:]), c[-1] + v], None)
  return lax.scan(step, cast([jnp.zeros(1)] * length), x)[0][0]


PROGRAMS: dict[str, Callable[[Cast, jax.Array], jax.Array]] = {
    "recurrent network": rnn, "Newton's iteration": newton, "divergent branch": branch,
    **{f"loops {depth} deep": functools.partial(nested, depth) for depth in range(1, 7)},
    **{f"chain of {n} carries": functools.partial(chain, n) for n in (10, 50)},
}


def measure(is_fork: bool) -> Figures:
  mesh = jax.sharding.AbstractMesh((2,), ("i",), (jax.sharding.AxisType.Auto,))
  cast: Cast = (lambda x: x) if is_fork else functools.partial(
      lax.pcast, axis_name="i", to="varying")

  def trace(program: Callable[[Cast, jax.Array], jax.Array]) -> None:
    # New functions each time, so that no loop body is found in a cache.
    f = jax.shard_map(lambda x: program(cast, x), mesh=mesh, in_specs=jax.P("i"),
                      out_specs=jax.P("i"))
    jax.jit(f).trace(jax.ShapeDtypeStruct((8,), jnp.float32))

  gc.disable()
  figures: Figures = {}
  for _ in range(5):  # Spread out, since a slow spell of the machine outlasts 20 traces.
    for name, program in PROGRAMS.items():
      step = functools.partial(trace, program)
      figures[name] = min(side_by_side.best_seconds(step), figures.get(name, math.inf))
      figures[f"calls {name}"] = side_by_side.count_calls(step)
      gc.collect()
  return figures


def report(stock: Figures, fork: Figures) -> None:
  print(f"{'time to trace':22}{'stock, cast':>12}{'fork':>12}{'ratio':>7}{'in calls':>10}")
  for name in PROGRAMS:
    print(f"{name:22}{stock[name] * 1e3:9.2f} ms{fork[name] * 1e3:9.2f} ms"
          f"{fork[name] / stock[name]:7.2f}"
          f"{fork[f'calls {name}'] / stock[f'calls {name}']:10.2f}")


if __name__ == "__main__":
  side_by_side.run(measure, report)
