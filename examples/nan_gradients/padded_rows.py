"""Fit a network to rows padded with NaN, and distances with a masked diagonal, with one where."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np

rows = np.float32([[1, 2], [0, -1], [3, 1], [np.nan, np.nan]])
weights = np.float32([[0.5, -0.2], [0.1, 0.3]])


def energy(weights: jax.Array, rows: jax.Array) -> jax.Array:
  points = jnp.tanh(rows @ weights)
  distances = jnp.linalg.norm(points[:, None] - points, axis=-1)
  real = ~jnp.isnan(rows[:, 0])
  return jnp.where(real[:, None] & real & ~jnp.eye(len(rows), dtype=bool), 1 / distances, 0).sum()


def over_real_pairs(weights: jax.Array) -> jax.Array:
  points, (i, j) = jnp.tanh(rows[:3] @ weights), np.triu_indices(3, 1)
  return 2 * (1 / jnp.linalg.norm(points[i] - points[j], axis=-1)).sum()


with getattr(jax, "strong_zeros", contextlib.nullcontext)(True):  # Stock JAX has no such flag.
  gradient = np.asarray(jax.jit(jax.grad(energy))(weights, rows))

assert np.allclose(gradient, jax.grad(over_real_pairs)(weights), rtol=1e-4), f"gradient {gradient}"
print(f"gradient {gradient.ravel().round(2)}")
