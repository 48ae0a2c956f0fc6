"""Checks in a vmapped while_loop, whose lanes finish at different times."""

import jax
import jax.numpy as jnp
from jax.experimental import checkify


def square_root(a: jax.Array) -> jax.Array:
  return jax.lax.while_loop(lambda x: abs(x * x - a) > 1e-3, lambda x: (x + a / x) / 2, a)


checked = checkify.checkify(jax.vmap(square_root), checkify.all_checks)

# The lane of 0 is done at once. It would divide by zero if it went on with the others.
error, roots = checked(jnp.array([0., 4., 81.]))

assert error.get() is None and jnp.allclose(roots, jnp.array([0, 2, 9]), atol=1e-3)
print(f"no false alarm; roots {roots.round(2)}")
