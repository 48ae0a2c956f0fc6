"""Gradient of w times a callback that gives 0 on one device and 2 on the other."""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
mesh = jax.make_mesh((2,), ("i",), (jax.sharding.AxisType.Auto,))


def cost(w: jax.Array, x: jax.Array) -> jax.Array:
  return w * jax.pure_callback(np.sqrt, jax.ShapeDtypeStruct((), x.dtype), x[0])


slope = jax.jit(jax.shard_map(jax.grad(cost), mesh=mesh, in_specs=(jax.P(), jax.P("i")),
                              out_specs=jax.P()))(1.0, np.float32([0, 4]))

assert slope == 0 + 2, f"gradient {slope}, with no error"
print(f"gradient {slope}")
