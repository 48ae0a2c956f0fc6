"""Differentiation keeps checks.

A check has no outputs, so partial evaluation drops it as dead code unless its
effect is listed as one to keep:

  def step(x, _):
    checkify.check(x > 0, "negative")
    return jnp.log(x), None

  checkify.checkify(jax.grad(lambda x: lax.scan(step, x, length=2)[0]))(-1.)
"""

from jax._src import effects

effects.partial_eval_kept_effects.add_type(effects.ErrorEffect)
