"""SciPy's Bessel function under vmap, on operands of different rank."""

import jax
import numpy as np
import scipy.special

seen = []


def host(order: jax.Array, x: jax.Array) -> np.ndarray:
  seen.append((order.shape, x.shape))
  return scipy.special.jv(np.asarray(order), np.asarray(x))


def bessel(order: jax.Array, x: jax.Array) -> jax.Array:
  return jax.pure_callback(host, jax.ShapeDtypeStruct((2, 3), x.dtype), order, x,
                           vectorized=True)


orders = np.arange(30, dtype=np.float32).reshape(5, 2, 3) / 10
points = np.linspace(1, 4, 15, dtype=np.float32).reshape(5, 3)
table = jax.vmap(bessel)(orders, points)

np.testing.assert_allclose(table, scipy.special.jv(orders, points[:, None]), rtol=1e-5)
print(f"matches SciPy; the host saw {seen}")
