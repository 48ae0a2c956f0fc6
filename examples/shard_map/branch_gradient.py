"""Gradient of w times a cond that gives 1 on one device and 2 on the other."""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
mesh = jax.make_mesh((2,), ("i",), (jax.sharding.AxisType.Auto,))


def cost(w: jax.Array, is_cheap: jax.Array) -> jax.Array:
  return w * jax.lax.cond(is_cheap[0], lambda: 1.0, lambda: 2.0)


slope = jax.shard_map(jax.grad(cost), mesh=mesh, in_specs=(jax.P(), jax.P("i")),
                      out_specs=jax.P())(1.0, np.array([True, False]))

assert slope == 1 + 2, f"gradient {slope}, with no error"
print(f"gradient {slope}")
