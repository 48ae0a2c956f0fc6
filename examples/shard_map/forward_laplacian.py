"""Gradient of a folx Laplacian of slogdet on 4 devices (fixed upstream)."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import folx
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)

layer = nn.Dense(3)
walkers = 3 * jnp.eye(3) + jax.random.uniform(jax.random.key(0), (4, 3, 3))
params = layer.init(jax.random.key(1), walkers[0])


def log_amplitude(params: Any, x: jax.Array) -> jax.Array:
  return jnp.linalg.slogdet(x + jnp.tanh(jnp.asarray(layer.apply(params, x))))[1]


def by_folx(params: Any, x: jax.Array) -> jax.Array:
  return folx.forward_laplacian(lambda x: log_amplitude(params, x))(x).laplacian


def by_hessian(params: Any, x: jax.Array) -> jax.Array:
  return jnp.trace(jax.hessian(log_amplitude, 1)(params, x).reshape(x.size, x.size))


def gradient(laplacian: Callable[[Any, jax.Array], jax.Array]) -> Callable[..., Any]:
  return jax.grad(lambda params, xs: jax.vmap(laplacian, (None, 0))(params, xs).sum())


mesh = jax.make_mesh((4,), ("i",), (jax.sharding.AxisType.Auto,))
sharded = jax.shard_map(gradient(by_folx), mesh=mesh, in_specs=(jax.P(), jax.P("i")),
                        out_specs=jax.P())
got = jax.jit(sharded)(params, walkers)["params"]["kernel"]
want = jax.jit(gradient(by_hessian))(params, walkers)["params"]["kernel"]

error = np.linalg.norm(got - want) / np.linalg.norm(want)
assert error < 1e-4, f"differs from jax.hessian by {error:.0e}"
print(f"agrees with jax.hessian to {error:.0e}")
