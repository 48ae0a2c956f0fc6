"""An outer operation through two vmaps: vectorized=True against broadcast_all."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import side_by_side
from side_by_side import Figures

SIZE = 1000
OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    "x - y": np.subtract,
    "sin(x) * cos(y)": lambda x, y: np.sin(x) * np.cos(y),
    "arctan2(x, y)": np.arctan2,
}


def measure_one(operation: Callable[..., np.ndarray], **options: Any) -> tuple[float, int]:
  received = []

  def host(x: jax.Array, y: jax.Array) -> np.ndarray:
    received.append(x.nbytes + y.nbytes)
    return operation(np.asarray(x), np.asarray(y))

  scalar = functools.partial(
      jax.pure_callback, host, jax.ShapeDtypeStruct((), np.float32), **options)
  outer = jax.jit(jax.vmap(jax.vmap(scalar, (None, 0)), (0, None)))
  x, y = np.random.default_rng(0).uniform(1, 2, (2, SIZE)).astype(np.float32)
  np.testing.assert_allclose(outer(x, y), operation(x[:, None], y), rtol=1e-5)
  return side_by_side.best_seconds(lambda: outer(x, y), repeats=100), received[0]


def measure(is_fork: bool) -> Figures:
  options = {"vectorized": True} if is_fork else {"vmap_method": "broadcast_all"}
  figures = {}
  for name, operation in OPERATIONS.items():
    figures[name], figures["bytes"] = measure_one(operation, **options)
  return figures


def report(stock: Figures, fork: Figures) -> None:
  print(f"{f'{SIZE} by {SIZE}':18}{'stock':>11}{'fork':>11}{'speed-up':>10}")
  for name in OPERATIONS:
    print(f"{name:18}{stock[name] * 1e3:8.2f} ms{fork[name] * 1e3:8.2f} ms"
          f"{stock[name] / fork[name]:9.1f}x")
  print(f"{'sent to the host':18}{stock['bytes'] / 1e3:8.0f} kB{fork['bytes'] / 1e3:8.0f} kB")


if __name__ == "__main__":
  side_by_side.run(measure, report)
