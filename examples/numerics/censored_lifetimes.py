"""Fit gamma lifetimes by gradient descent, when most are known only to exceed a deadline."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats
from jax.scipy.stats import gamma

DEADLINE = 150.
lifetimes = scipy.stats.gamma.rvs(3, scale=60, size=400, random_state=0)
observed, survivors = lifetimes[lifetimes < DEADLINE], (lifetimes >= DEADLINE).sum()


def loss(logs: jax.Array) -> jax.Array:
  shape, scale = jnp.exp(logs[0]), jnp.exp(logs[1] - logs[0])
  return -(gamma.logpdf(observed, shape, scale=scale).sum()
           + survivors * gamma.logsf(DEADLINE, shape, scale=scale)) / len(lifetimes)


@jax.jit
def descend(logs: jax.Array) -> jax.Array:
  return logs - 0.3 * jnp.clip(jax.grad(loss)(logs), -1, 1)


# At this first guess, a mean life of 1, the chance to outlive the deadline is 1e-65.
logs = jnp.zeros(2)
for _ in range(400):
  logs = descend(logs)
shape, mean = np.exp(logs)

data = scipy.stats.CensoredData(observed, right=np.full(survivors, DEADLINE))
want_shape, _, want_scale = scipy.stats.gamma.fit(data, floc=0)
found = f"shape {shape:.3f}, mean life {mean:.1f}"
assert np.allclose([shape, mean], [want_shape, want_shape * want_scale], rtol=1e-3), found
print(f"{found}, as SciPy fits them")
