"""The gradient of a quantum fidelity, at the maximally mixed state."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import sqrtm

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
TARGET = jnp.array([.3, -.2, .6])


def state(bloch: jax.Array) -> jax.Array:
  return (jnp.eye(2) + jnp.tensordot(bloch, PAULI, 1)) / 2


def fidelity(bloch: jax.Array) -> jax.Array:
  root = sqrtm(state(bloch))
  return sqrtm(root @ state(TARGET) @ root).trace().real ** 2


# For qubits the fidelity is (1 + r.s + sqrt((1 - r.r) (1 - s.s))) / 2.
slopes = jax.jit(jax.grad(fidelity))(jnp.zeros(3))
assert np.allclose(slopes, TARGET / 2, atol=1e-5), f"gradient {slopes}"
print(f"gradient {np.round(slopes, 4)}")
