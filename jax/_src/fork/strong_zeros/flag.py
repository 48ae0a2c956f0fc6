"""The option `jax_strong_zeros`."""

from typing import Any

import numpy as np
from jax._src import config


def _validate(value: Any) -> None:
  """A flag would take any object by its truth, and so the text "false" for true."""
  is_scalar = isinstance(value, int) or getattr(value, "shape", None) == ()
  if not (is_scalar and np.asarray(value).dtype.kind in "biu" and int(value) in (0, 1)):
    raise TypeError(f"jax_strong_zeros must be True or False, but got {value!r}. Write "
                    "`with jax.strong_zeros(True):`, or `@jax.strong_zeros(True)` on a function.")


# Each equation remembers the value that it was traced with, since a jitted function
# is differentiated after a `with` block inside it has ended.
strong_zeros = config.bool_state(
    "jax_strong_zeros", False,
    "In derivatives, make zero times infinity or NaN zero, so that a branch which is masked "
    "out adds nothing to a gradient, whatever its slope. Values are unchanged. This can hide "
    "a true singularity, as in `sqrt(x) ** 2` at zero.",
    include_in_jit_key=True, include_in_trace_context=True, include_in_jaxpr_eqn_ctx=True,
    validator=_validate)
"""Context manager and decorator: in derivatives, zero times infinity or NaN is zero."""

strong_zeros.__doc__ = f"""{strong_zeros.__doc__}

Args:
  new_val: whether operations that are traced inside the block have strong zeros.

Examples:
  >>> f = lambda x: jnp.where(x > 0, jnp.sqrt(x), 0.0)
  >>> with jax.strong_zeros(True):
  ...   print(jax.grad(f)(-1.0))
  0.0
"""
