"""Time to trace an ensemble of diffrax solves in shard_map, against the same under vmap."""

import functools
import gc
import time
from collections.abc import Callable
from typing import Any

import diffrax
import jax
import jax.numpy as jnp

import side_by_side
from side_by_side import Figures


def ensemble(across_devices: bool) -> Callable[..., jax.Array]:
  def solve(shared: jax.Array, own: jax.Array) -> jax.Array:
    term = diffrax.ODETerm(lambda t, y, rates: -rates[0] * jnp.sin(rates[1] * y))
    return diffrax.diffeqsolve(term, diffrax.Tsit5(), 0.0, 1.0, 0.1, jnp.ones(2), (shared, own),
                               stepsize_controller=diffrax.PIDController(1e-6, 1e-6)).ys

  f = jax.vmap(solve, (None, 0))
  if across_devices:
    mesh = jax.sharding.AbstractMesh((2,), ("i",), (jax.sharding.AxisType.Auto,))
    f = jax.shard_map(f, mesh=mesh, in_specs=(jax.P(), jax.P("i")), out_specs=jax.P("i"))
  return lambda shared, own: f(shared, own).sum()


MODES: dict[str, Callable[..., Any]] = {
    "values": lambda f: f, "gradient": functools.partial(jax.grad, argnums=(0, 1))}


def measure(is_fork: bool) -> Figures:
  """Stock cannot trace it across devices, so there only vmap is timed."""
  def seconds(mode: str, across_devices: bool) -> float:
    gc.collect()  # Else one trace pays for the garbage of another.
    start = time.process_time()
    # A new vector field each time, so that the solve is not found in a cache.
    jax.jit(MODES[mode](ensemble(across_devices))).trace(1.0, jnp.ones(8))
    return time.process_time() - start

  cases = [(mode, across) for mode in MODES for across in ([False, True] if is_fork else [False])]
  turns = [[seconds(*case) for case in cases] for _ in range(8)]
  return {f"{mode} {across}": min(times) for (mode, across), times in zip(cases, zip(*turns))}


def report(stock: Figures, fork: Figures) -> None:
  print(f"{'time to trace':14}{'stock, vmap':>12}{'fork, vmap':>12}{'shard_map':>12}{'ratio':>7}")
  for mode in MODES:
    on_stock, mapped, spread = stock[f"{mode} False"], fork[f"{mode} False"], fork[f"{mode} True"]
    print(f"{mode:14}{on_stock:10.2f} s{mapped:10.2f} s{spread:10.2f} s{spread / mapped:7.2f}")


if __name__ == "__main__":
  side_by_side.run(measure, report)
