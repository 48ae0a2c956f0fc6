"""The programs of checkify_benchmark.py. Each is a function and its arguments (params, x)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Workload = tuple[Callable[..., Any], tuple[Any, np.ndarray]]


def weights(rng: np.random.Generator, *shape: int) -> np.ndarray:
  return (rng.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)


def inputs(rng: np.random.Generator, *shape: int) -> np.ndarray:
  return rng.standard_normal(shape).astype(np.float32)


def mlp(rng: np.random.Generator, depth: int) -> Workload:
  """One Adam step of a classifier: batch 256, width 256."""
  labels = rng.integers(0, 10, 256, np.int32)
  layers = [(weights(rng, 256, n), np.zeros(n, np.float32)) for n in [256] * depth + [10]]
  moment = jax.tree.map(lambda p: np.full_like(p, 1e-3), layers)

  def loss(layers: Any, x: Any, labels: Any) -> Any:
    for w, b in layers[:-1]:
      x = jax.nn.relu(x @ w + b)
    w, b = layers[-1]
    return -(jax.nn.log_softmax(x @ w + b) * jax.nn.one_hot(labels, 10)).sum(1).mean()

  def step(state: Any, x: Any) -> Any:
    layers, m, v, labels = state
    value, g = jax.value_and_grad(loss)(layers, x, labels)
    m = jax.tree.map(lambda m, g: .9 * m + .1 * g, m, g)
    v = jax.tree.map(lambda v, g: .99 * v + .01 * g * g, v, g)
    layers = jax.tree.map(lambda p, m, v: p - 1e-3 * m / (jnp.sqrt(v) + 1e-8), layers, m, v)
    return value, layers, m, v

  return step, ((layers, moment, moment, labels), inputs(rng, 256, 256))


def transformer(rng: np.random.Generator, depth: int) -> Workload:
  """The gradient of causal attention blocks: 4 x 128 tokens, width 128, 4 heads."""
  shapes = [(128, 384), (128, 128), (128, 512), (512, 128)]
  blocks = [[weights(rng, *s) for s in shapes] for _ in range(depth)]

  def norm(x: Any) -> Any:
    x = x - x.mean(-1, keepdims=True)
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)

  def loss(blocks: Any, x: Any) -> Any:
    for qkv, out, up, down in blocks:
      q, k, v = jnp.split((norm(x) @ qkv).reshape(4, 128, 12, 32), 3, axis=2)
      scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 32 ** .5
      p = jax.nn.softmax(jnp.where(jnp.tri(128, dtype=bool), scores, -1e30))
      x = x + jnp.einsum("bhqk,bkhd->bqhd", p, v).reshape(x.shape) @ out
      x = x + jax.nn.gelu(norm(x) @ up) @ down
    return (x * x).mean()

  return jax.value_and_grad(loss), (blocks, inputs(rng, 4, 128, 128))


def rnn(rng: np.random.Generator, depth: int) -> Workload:
  """The gradient of stacked GRUs under scan: 100 steps, batch 16, width 64."""
  cells = [(weights(rng, 128, 128), weights(rng, 128, 64)) for _ in range(depth)]

  def loss(cells: Any, xs: Any) -> Any:
    def step(states: Any, x: Any) -> Any:
      new = []
      for (gates, update), h in zip(cells, states):
        z, r = jnp.split(jax.nn.sigmoid(jnp.hstack([x, h]) @ gates), 2, axis=1)
        x = (1 - z) * h + z * jnp.tanh(jnp.hstack([x, r * h]) @ update)
        new.append(x)
      return new, x
    return (lax.scan(step, [jnp.zeros((16, 64))] * depth, xs)[1] ** 2).mean()

  return jax.value_and_grad(loss), (cells, inputs(rng, 100, 16, 64))


def solver(rng: np.random.Generator, depth: int) -> Workload:
  """Implicit diffusion steps on a 128 x 128 grid, by conjugate gradients."""
  def solve(rate: Any, b: Any) -> Any:
    def apply(u: Any) -> Any:
      p = jnp.pad(u, 1)
      return u + rate * (4 * u - p[2:, 1:-1] - p[:-2, 1:-1] - p[1:-1, 2:] - p[1:-1, :-2])

    def step(state: Any) -> Any:
      i, u, r, d, rr = state
      ad = apply(d)
      alpha = rr / (d * ad).sum()
      u, r = u + alpha * d, r - alpha * ad
      new_rr = (r * r).sum()
      return i + 1, u, r, r + new_rr / rr * d, new_rr

    start = (0, jnp.zeros_like(b), b, b, (b * b).sum())
    return lax.while_loop(lambda s: (s[0] < 200) & (s[4] > 1e-8), step, start)[1]

  def diffuse(rates: Any, u: Any) -> Any:
    for rate in rates:
      u = solve(rate, u)
    return u

  return diffuse, ([np.float32(5 + i) for i in range(depth)], inputs(rng, 128, 128))


def gnn(rng: np.random.Generator, depth: int) -> Workload:
  """The gradient of graph attention layers: 2,000 nodes, 16,000 edges, width 32."""
  edges = rng.integers(0, 2000, (2, 16000), np.int32)
  layers = [(weights(rng, 32, 32), weights(rng, 32)) for _ in range(depth)]

  def loss(layers: Any, edges: Any, x: Any) -> Any:
    source, target = edges
    for w, a in layers:
      h = x @ w
      score = jnp.exp(jnp.tanh((h[source] + h[target]) @ a))
      share = score / jnp.zeros(2000).at[target].add(score)[target]
      x = x + jax.nn.relu(jnp.zeros_like(x).at[target].add(share[:, None] * h[source]))
    return (x * x).mean()

  return lambda p, x: jax.value_and_grad(loss)(*p, x), ((layers, edges), inputs(rng, 2000, 32))


WORKLOADS = {f.__name__: f for f in (mlp, transformer, rnn, solver, gnn)}
