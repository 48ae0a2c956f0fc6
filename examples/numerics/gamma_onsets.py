"""A gamma mixture with onsets before, at and after an event, under jax_debug_nans."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats
from jax.scipy.stats import gamma

jax.config.update("jax_debug_nans", True)

events = np.float32([2, 2, 2])
shapes = np.float32([2, 3, 4])
onsets = np.float32([0.5, 2, 3])


def log_likelihood(onsets: jax.Array) -> jax.Array:
  return jnp.log(jax.vmap(gamma.pdf)(events, shapes, onsets).mean())


value, slope = jax.value_and_grad(log_likelihood)(onsets)

assert np.isclose(value, np.log(scipy.stats.gamma.pdf(events, shapes, onsets).mean()))
assert np.allclose(slope, [1 - 1 / 1.5, 0, 0]), f"gradient {slope}"
print(f"value {value:.4f}, gradient {np.asarray(slope).round(3)}")
