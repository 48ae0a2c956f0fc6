"""The stress and stiffness of a corotated elastic solid that is not deformed."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import polar

SHEAR, LAME = 1., 1.5


def energy(deformation: jax.Array) -> jax.Array:
  strain = polar(deformation, method="svd")[1] - jnp.eye(3)
  return SHEAR * (strain ** 2).sum() + LAME / 2 * strain.trace() ** 2


push = jnp.zeros((3, 3)).at[0, 1].set(1)
stress, response = jax.jit(lambda f: jax.jvp(jax.grad(energy), (f,), (push,)))(jnp.eye(3))
assert np.allclose(stress, 0, atol=1e-6), f"stress {stress[0]}"
assert np.allclose(response, SHEAR * (push + push.T), atol=1e-5), f"response {response[0]}"
print(f"no stress, and a shear modulus of {response[0, 1]:.3f}")
