"""A Flax transformer and its training step, with a fault that can be planted in one block."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

WIDTH, WORDS = 64, 100
OPTIMIZER = optax.adam(1e-3)


class Block(nn.Module):
  dtype: Any

  @nn.compact
  def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
    attention = nn.MultiHeadDotProductAttention(4, dtype=self.dtype, name="attention")
    x = x + attention(nn.LayerNorm(dtype=self.dtype)(x), mask=mask)
    hidden = nn.Dense(4 * WIDTH, dtype=self.dtype, name="up")(nn.LayerNorm(dtype=self.dtype)(x))
    return x + nn.Dense(WIDTH, dtype=self.dtype, name="down")(nn.gelu(hidden))


class Transformer(nn.Module):
  depth: int
  dtype: Any

  @nn.compact
  def __call__(self, tokens: jax.Array) -> jax.Array:
    x, mask = nn.Embed(WORDS, WIDTH, dtype=self.dtype)(tokens), nn.make_causal_mask(tokens)
    for i in range(self.depth):
      x = Block(self.dtype, name=f"block{i}")(x, mask)
    return nn.Dense(WORDS, dtype=self.dtype)(nn.LayerNorm(dtype=self.dtype)(x))


def training(depth: int, dtype: Any) -> tuple[Any, ...]:
  """A jitted step, and its parameters, optimizer state and tokens."""
  model = Transformer(depth, dtype)
  tokens = np.random.default_rng(0).integers(0, WORDS, (4, 33))

  def loss(params: Any, tokens: jax.Array) -> jax.Array:
    logits = jnp.asarray(model.apply(params, tokens[:, :-1]), jnp.float32)
    return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

  @jax.jit
  def step(params: Any, state: Any, tokens: jax.Array) -> Any:
    value, gradient = jax.value_and_grad(loss)(params, tokens)
    updates, state = OPTIMIZER.update(gradient, state)
    return value, optax.apply_updates(params, updates), state

  params = model.init(jax.random.key(0), tokens[:, :-1])
  return step, params, OPTIMIZER.init(params), tokens


def overflow_attention(params: Any, block: int, dtype: Any) -> None:
  """Scales the queries and keys of one block, so that only their products leave the range."""
  for name in ("query", "key"):
    layer = params["params"][f"block{block}"]["attention"][name]
    layer["kernel"] *= 2 * float(jnp.finfo(dtype).max) ** 0.5
