"""Newton's method for an orbit's eccentricity, where Kepler's equation has a custom_vjp."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


@jax.custom_vjp
def anomaly(mean: jax.Array, e: jax.Array) -> jax.Array:
  """Solves x - e sin(x) = mean."""
  return lax.while_loop(lambda x: abs(x - e * jnp.sin(x) - mean).max() > 1e-6,
                        lambda x: mean + e * jnp.sin(x), mean)


def forward(mean: jax.Array, e: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
  x = anomaly(mean, e)
  return x, (x, e)


def backward(saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
  x, e = saved
  of_mean = g / (1 - e * jnp.cos(x))
  return of_mean, of_mean @ jnp.sin(x)


anomaly.defvjp(forward, backward)

seen = np.linspace(.2, 3, 8, dtype=np.float32)
means = jnp.asarray(seen - .4 * np.sin(seen))
misfit = lambda e: ((anomaly(means, e) - seen) ** 2).sum()
newton = jax.jit(lambda e: e - jax.grad(misfit)(e) / jax.jacfwd(jax.jacfwd(misfit))(e))

e = .1
for _ in range(5):
  e = newton(e)
assert abs(e - .4) < 1e-4, f"eccentricity {e}"
print(f"eccentricity {e:.4f} after 5 steps")
