"""Gradient of an ensemble of diffrax solves in a rate that the devices share."""

import diffrax
import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jax.set_mesh(jax.make_mesh((2,), ("i",)))


def decay(rate: jax.Array, end: jax.Array) -> jax.Array:
  term = diffrax.ODETerm(lambda t, y, rate: -rate * y)
  steps = diffrax.PIDController(rtol=1e-6, atol=1e-6)
  return diffrax.diffeqsolve(term, diffrax.Bosh3(), 0.0, end, 0.1, 1.0, rate,
                             stepsize_controller=steps).ys[0]


def total(rate: jax.Array, ends: jax.Array) -> jax.Array:
  return jax.shard_map(jax.vmap(decay, (None, 0)), out_specs=jax.P("i"))(rate, ends).sum()


ends = np.float32([0.5, 1.0, 2.0, 4.0])
slope = jax.jit(jax.grad(total))(1.0, jax.device_put(ends, jax.P("i")))

np.testing.assert_allclose(slope, -(ends * np.exp(-ends)).sum(), rtol=1e-3)
print(f"gradient {slope:.3f}")
