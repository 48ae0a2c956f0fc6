"""Data-parallel gradient of a Flax LSTM, whose state starts from zeros."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
mesh = jax.make_mesh((2,), ("i",), (jax.sharding.AxisType.Auto,))

model = nn.RNN(nn.LSTMCell(5))
batch = jax.random.normal(jax.random.key(0), (4, 6, 3))
params = model.init(jax.random.key(1), batch)


@jax.grad
def gradient(params: Any, batch: jax.Array) -> jax.Array:
  return (jnp.asarray(model.apply(params, batch)) ** 2).sum()


parallel = jax.shard_map(gradient, mesh=mesh, in_specs=(jax.P(), jax.P("i")), out_specs=jax.P())
got, want = (ravel_pytree(jax.jit(f)(params, batch))[0] for f in (parallel, gradient))

error = jnp.abs(got - want).max()
assert error < 1e-5, f"differs from one device by {error:.0e}"
print(f"agrees with one device to {error:.0e}")
