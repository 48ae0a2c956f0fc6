"""Gradient of a multinomial log likelihood with an empty category."""

import jax
import numpy as np
from jax.scipy.special import xlogy

counts = np.float32([3, 0, 1])
shares = np.float32([0.75, 0, 0.25])
slope = jax.grad(lambda shares: xlogy(counts, shares).sum())(shares)

assert np.allclose(slope, [4, 0, 4]), f"gradient {slope}"
print(f"gradient {slope}")
