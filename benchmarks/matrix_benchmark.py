"""What the gradient of a matrix function costs, over its value, and the same for SciPy's `expm`.

Stock has no gradient for most of these. `function_benchmark.py` compares the others with stock.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax.scipy import linalg

SIZES = {64: 15, 512: 2}  # With the number of turns.
FUNCTIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "expm": linalg.expm,
    "sqrtm": linalg.sqrtm,
    "logm": linalg.logm,  # type: ignore[attr-defined]
    "fractional_matrix_power": lambda a: linalg.fractional_matrix_power(a, -.3),  # type: ignore[attr-defined]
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


def main() -> None:
  print(f"{'':26}{'rows':>5}{'value, ms':>11}{'gradient / value':>18}")
  for n, turns in SIZES.items():
    host = np.float32(np.random.default_rng(0).normal(size=(n, n)) / n ** .5 + 3 * np.eye(n))
    a = jnp.asarray(host)
    for name, f in FUNCTIONS.items():
      total = lambda a, f=f: (f(a).real ** 2).sum()
      programs = [jax.jit(g).lower(a).compile() for g in (total, jax.value_and_grad(total))]
      value, gradient = best(turns, a, *programs)
      print(f"{name:26}{n:5}{1e3 * value:11.2f}{gradient / value:18.2f}", flush=True)
    value, slope = best(turns, host, scipy.linalg.expm, lambda a: scipy.linalg.expm_frechet(a, a.T))
    print(f"{'SciPy, expm_frechet':26}{n:5}{1e3 * value:11.2f}{slope / value:18.2f}")


if __name__ == "__main__":
  main()
