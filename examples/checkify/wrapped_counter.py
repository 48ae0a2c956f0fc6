"""A token count passes 2**31 and wraps, which strict_checks reports."""

import jax.numpy as jnp
from jax.experimental import checkify

tokens_per_day = jnp.full(30, 100_000_000, jnp.int32)
errors = getattr(checkify, "strict_checks", checkify.all_checks)
error, total = checkify.checkify(jnp.sum, errors)(tokens_per_day)

assert error.get(), f"no error reported; total {total}"
print(error.get())
