"""The gradient of det at a singular matrix."""

import jax
import jax.numpy as jnp
import numpy as np

slopes = np.diag(jax.grad(jnp.linalg.det)(jnp.diag(jnp.array([0., 1., 2., 3.]))))
assert np.allclose(slopes, [6, 0, 0, 0]), f"diagonal {slopes}"
print(f"diagonal {slopes.round(4) + 0}")
