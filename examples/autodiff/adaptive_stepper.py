"""Fits a drug's clearance to measurements, through an adaptive stepper."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
import scipy.special
from jax import lax

TIMES, DOSE, TRUE = np.float32([1, 2, 4, 8]), 10., np.float32([2., 3.])
# Michaelis-Menten elimination has a closed form in Lambert's W.
LEVELS = TRUE[1] * scipy.special.lambertw(
    DOSE / TRUE[1] * np.exp((DOSE - TRUE[0] * TIMES) / TRUE[1])).real


def level(rates: jax.Array, end: jax.Array) -> jax.Array:
  """Heun's method, with Euler's as the estimate of its error."""
  slope = lambda y: -rates[0] * y / (rates[1] + y)

  def step(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
    t, y, dt = state
    dt = jnp.minimum(dt, end - t)
    first = slope(y)
    change = (slope(y + dt * first) - first) * dt / 2
    error = lax.stop_gradient(abs(change)) / 1e-4 + 1e-6
    return (jnp.where(error < 1, t + dt, t), jnp.where(error < 1, y + dt * first + change, y),
            dt * jnp.clip(.9 / jnp.sqrt(error), .2, 5))

  start = 0 * end, DOSE + 0 * end, .1 + 0 * end
  return lax.while_loop(lambda state: state[0] < end, step, start)[1]


@jax.jit
@jax.value_and_grad
def misfit(logs: jax.Array) -> jax.Array:
  return ((jax.vmap(level, (None, 0))(jnp.exp(logs), TIMES) - LEVELS) ** 2).sum()


fit = scipy.optimize.minimize(lambda logs: jax.tree.map(np.float64, misfit(logs)), [0, 0], jac=True)
rates = np.exp(fit.x)
assert np.allclose(rates, TRUE, rtol=1e-2), f"rates {rates}"
print(f"rates {rates.round(2)}, truly {TRUE}")
