"""What the gradient of a matrix function costs, over its value, and the same for SciPy's `expm`.

Stock has no gradient for most of these. `expm` is timed beside stock's here, and the others that
it has in `function_benchmark.py`.
"""

import os
import time
from collections.abc import Callable
from typing import Any

# Idle threads spin, and would count as CPU time.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0"}

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax.scipy import linalg

import side_by_side

SIZES = {64: 50, 512: 3}  # With the number of turns.
FUNCTIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "expm": linalg.expm,
    "sqrtm": linalg.sqrtm,
    "logm": lambda a: linalg.logm(a),
    "fractional_matrix_power": lambda a: linalg.fractional_matrix_power(a, -.3),
    "funm": lambda a: linalg.funm(a, jnp.log),  # type: ignore[dict-item,return-value]
    "polar": lambda a: linalg.polar(a)[0],
    "polar by svd": lambda a: linalg.polar(a, method="svd")[0],
    "nuclear norm": lambda a: jnp.linalg.norm(a, "nuc"),
    "lstsq": lambda a: jnp.linalg.lstsq(a, a[0] ** 2)[0],
    "solve_sylvester": lambda a: linalg.solve_sylvester(a, a.T, a),
}


def seconds(f: Callable[..., Any], *args: Any) -> float:
  start = time.process_time()
  jax.block_until_ready(f(*args))
  return time.process_time() - start


def best(turns: int, a: Any, *programs: Callable[..., Any]) -> Any:
  return np.min([[seconds(f, a) for f in programs] for _ in range(turns)], axis=0)


def matrix(n: int) -> np.ndarray:
  return np.asarray(np.random.default_rng(0).normal(size=(n, n)) / n ** .5 + 3 * np.eye(n), "f4")


def exported_expm() -> dict[int, bytearray]:
  return {n: jax.export.export(jax.jit(linalg.expm))(matrix(n)).serialize() for n in SIZES}


def compare_expm() -> None:
  print(f"\n{'expm':26}{'rows':>5}{'stock, ms':>11}{'fork / stock':>18}")
  for n, stock in side_by_side.from_stock(exported_expm).items():
    programs = jax.jit(jax.export.deserialize(stock).call), jax.jit(linalg.expm)
    for name, norm in {"no squaring": 3, "4 squarings, for stock's 3": 48}.items():
      a = jnp.asarray(norm * matrix(n) / np.linalg.norm(matrix(n), 1))
      theirs, ours = best(10 * SIZES[n], a, *programs)
      print(f"{name:26}{n:5}{1e3 * theirs:11.2f}{ours / theirs:18.2f}")


def main() -> None:
  print(f"{'':26}{'rows':>5}{'value, ms':>11}{'gradient / value':>18}")
  for n, turns in SIZES.items():
    host = matrix(n)
    a = jnp.asarray(host)
    for name, f in FUNCTIONS.items():
      total = lambda a, f=f: (f(a).real ** 2).sum()
      programs = [jax.jit(g).lower(a).compile() for g in (total, jax.value_and_grad(total))]
      value, gradient = best(turns, a, *programs)
      print(f"{name:26}{n:5}{1e3 * value:11.2f}{gradient / value:18.2f}", flush=True)
    value, slope = best(turns, host, scipy.linalg.expm, lambda a: scipy.linalg.expm_frechet(a, a.T))
    print(f"{'SciPy, expm_frechet':26}{n:5}{1e3 * value:11.2f}{slope / value:18.2f}")
  compare_expm()


if __name__ == "__main__":
  os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
  side_by_side.run(lambda is_fork: {}, lambda stock, fork: main())
