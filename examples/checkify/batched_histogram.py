"""Index checks on a vmapped scatter with one label out of range."""

import jax
import jax.numpy as jnp
from jax.experimental import checkify

count = jax.vmap(lambda totals, label: totals.at[label].add(1))
error, _ = checkify.checkify(count, checkify.index_checks)(
    jnp.zeros((2, 4)), jnp.array([1, 7]))

assert error.get(), "no error reported"
print(error.get())
