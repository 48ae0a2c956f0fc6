"""`jax_debug_nans` stops in `interp` only if the result holds a NaN, with `jit` disabled too.

  with jax.debug_nans(True), jax.disable_jit():
    jax.vmap(jnp.interp, (0, None, None))(x, knots, values)

Stock selects among candidates, of which one is the constant NaN, and others are NaN beside an
infinite knot. Its values are right, so it stays as it is, and is checked as one operation.
"""

import functools
from typing import Any

from jax._src import config
from jax._src.fork.base.hooks import Function


def checked_as_a_whole(stock: Function) -> Function:
  @functools.wraps(stock)
  def interp(*args: Any, **kwargs: Any) -> Any:
    if not (config.debug_nans.value and config.disable_jit.value):
      return stock(*args, **kwargs)
    with config.disable_jit(False):
      return stock(*args, **kwargs)
  return interp
