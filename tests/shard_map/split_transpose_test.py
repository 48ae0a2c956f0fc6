"""The transpose of `split` fills in zeros that vary like their siblings.

JAX 0.8.1 crashed here. Upstream has fixed it, so the fork has no edit, and these
tests keep it fixed.
"""

import flax.linen as nn
import folx
import jax
import jax.numpy as jnp
import numpy as np
from jax import P

from helpers import assert_close, data, mesh


def test_gradient_of_one_half_of_a_split():
  slope = jax.grad(lambda x: (jnp.split(x, 2)[0] ** 2).sum())
  f = jax.shard_map(slope, mesh=mesh(i=4), in_specs=P("i"), out_specs=P("i"))
  x = data(8)
  assert_close(jax.jit(f)(x), np.where(np.arange(8) % 2, 0, 2 * x))


def test_gradient_of_a_forward_laplacian_of_slogdet():
  layer = nn.Dense(3)
  walkers = np.random.default_rng(0).normal(size=(4, 3, 3)).astype("f4") + 3 * np.eye(3, dtype="f4")
  params = layer.init(jax.random.key(0), walkers[0])

  def log_amplitude(params, x):
    return jnp.linalg.slogdet(x + jnp.tanh(layer.apply(params, x)))[1]

  def by_folx(params, x):
    return folx.forward_laplacian(lambda x: log_amplitude(params, x))(x).laplacian

  def by_hessian(params, x):
    return jnp.trace(jax.hessian(log_amplitude, 1)(params, x).reshape(x.size, x.size))

  def gradient(laplacian):
    return jax.grad(lambda params, xs: jax.vmap(laplacian, (None, 0))(params, xs).sum())

  sharded = jax.shard_map(gradient(by_folx), mesh=mesh(i=4), in_specs=(P(), P("i")), out_specs=P())
  assert_close(jax.jit(sharded)(params, walkers), jax.jit(gradient(by_hessian))(params, walkers),
               rtol=1e-3, atol=1e-4)
