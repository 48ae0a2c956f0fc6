"""Gradients under jax.strong_zeros on the fork, against ordinary ones on stock."""

import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import side_by_side
from side_by_side import Figures

Model = tuple[Callable[[Any, jax.Array], jax.Array], Any, jax.Array]  # Loss, parameters, data.


def normal(*shape: int) -> jax.Array:
  values = np.random.default_rng(shape).normal(size=shape) / np.sqrt(shape[-1])
  return jnp.asarray(values, np.float32)


def mlp() -> Model:
  def loss(weights: list[jax.Array], x: jax.Array) -> jax.Array:
    for w in weights:
      x = jax.nn.gelu(x @ w)
    return jnp.mean(x ** 2)
  return loss, [normal(512, 512) for _ in range(4)], normal(256, 512)


def transformer_block() -> Model:
  batch, length, heads, width = 8, 128, 4, 256

  def loss(w: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    q, k, v = jnp.split((jax.nn.standardize(x) @ w["qkv"]).reshape(batch, length, heads, -1), 3, -1)
    x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ w["out"]
    x += jax.nn.gelu(jax.nn.standardize(x) @ w["up"]) @ w["down"]
    return jnp.mean(x ** 2)
  weights = dict(qkv=normal(width, 3 * width), out=normal(width, width),
                 up=normal(width, 4 * width), down=normal(4 * width, width))
  return loss, weights, normal(batch, length, width)


def scan() -> Model:
  def loss(w: jax.Array, xs: jax.Array) -> jax.Array:
    step = lambda h, x: (jnp.tanh(h @ w + x), None)
    return jnp.mean(jax.lax.scan(step, jnp.zeros_like(xs[0]), xs)[0] ** 2)
  return loss, normal(128, 128), normal(200, 32, 128)


def likelihood() -> Model:
  def loss(theta: jax.Array, x: jax.Array) -> jax.Array:
    scale = jnp.exp(theta[0] + theta[1] * x)
    residual = (jnp.sin(x) - theta[2] * x) / scale
    return jnp.mean(jnp.log(scale) + 2.5 * jnp.log1p(residual ** 2 / 4))
  return loss, normal(3), normal(1_000_000, 1)[:, 0]


MODELS = {"MLP": mlp, "transformer block": transformer_block, "scan": scan,
          "elementwise likelihood": likelihood}


def measure_one(loss: Callable[..., jax.Array], *args: Any) -> tuple[float, float]:
  start = time.process_time()
  gradient = jax.jit(jax.grad(loss)).lower(*args).compile()
  compiling = time.process_time() - start
  return side_by_side.best_seconds(lambda: gradient(*args), repeats=30), compiling


def measure(is_fork: bool) -> Figures:
  figures = {}
  for name, model in MODELS.items():
    with jax.strong_zeros(True) if is_fork else contextlib.nullcontext():
      figures[name], figures[f"compile {name}"] = measure_one(*model())
  return figures


def report(stock: Figures, fork: Figures) -> None:
  ratio = lambda name: fork[name] / stock[name]
  print(f"{'':24}{'ordinary':>11}{'strong':>11}{'ratio':>8}{'compile ratio':>15}")
  for name in MODELS:
    print(f"{name:24}{stock[name] * 1e3:8.2f} ms{fork[name] * 1e3:8.2f} ms"
          f"{ratio(name):8.2f}{ratio(f'compile {name}'):15.1f}")
  print(f"{'geometric mean':46}{statistics.geometric_mean(map(ratio, MODELS)):8.2f}"
        f"{statistics.geometric_mean(ratio(f'compile {name}') for name in MODELS):15.1f}")


if __name__ == "__main__":
  side_by_side.run(measure, report)
