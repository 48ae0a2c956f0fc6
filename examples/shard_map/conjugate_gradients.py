"""Each device solves its own system with cg, for a shared right-hand side."""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
mesh = jax.make_mesh((2,), ("i",), (jax.sharding.AxisType.Auto,))

factors = np.random.default_rng(0).normal(size=(2, 5, 5)).astype(np.float32)
matrices = factors @ factors.mT + 5 * np.eye(5, dtype=np.float32)
load = np.ones(5, np.float32)


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=(jax.P("i"), jax.P()), out_specs=jax.P("i"))
def solve(a: jax.Array, b: jax.Array) -> jax.Array:
  return jax.scipy.sparse.linalg.cg(a[0], b)[0][None]


error = np.abs(solve(matrices, load) - np.linalg.solve(matrices, load)).max()
assert error < 1e-5, f"differs from NumPy by {error:.0e}"
print(f"agrees with NumPy to {error:.0e}")
