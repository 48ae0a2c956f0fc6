"""Extends a distribution's formulas to every input: off the support, invalid or infinite.

Invariant: a formula sees only valid parameters and a point inside the support. Other
inputs are swapped for a stand-in before it runs, and the right answer is selected
afterwards. Selecting alone is too late, because the NaN has been made:

  with jax.debug_nans(True):
    jnp.where(x > 0, jnp.log(x), -jnp.inf)  # raises for x = -1.
"""
