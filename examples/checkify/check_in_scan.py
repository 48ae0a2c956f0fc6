"""A check inside scan, under grad: the tank runs dry."""

import jax
from jax.experimental import checkify


def final_level(outflow: jax.Array) -> jax.Array:
  def step(level: jax.Array, _: None) -> tuple[jax.Array, None]:
    checkify.check(level >= 0, "negative level {}", level)
    return level - outflow, None

  return jax.lax.scan(step, 1 - outflow, length=5)[0]


error, slope = checkify.checkify(jax.grad(final_level))(0.5)

assert error.get(), f"no error reported; gradient {slope}"
print(error.get())
