"""The flag that bounds the memory of a while_loop's gradient."""

from jax._src import config


def _validate(value: int) -> None:
  if isinstance(value, bool) or value < 0:
    raise ValueError(f"jax_while_loop_grad_bytes must be a number of bytes, or 0 for the default, "
                     f"but got {value}.")


while_loop_grad_bytes = config.int_state(
    "jax_while_loop_grad_bytes", 0,
    "The bytes in which reverse mode may store the steps of each while_loop. Steps that do not "
    "fit are computed again. 0 stands for 1 MiB, or for 32 copies of the carry if that is more.",
    include_in_jit_key=True, include_in_trace_context=True, validator=_validate)
"""Context manager and decorator: the memory for the gradient of each while_loop."""

while_loop_grad_bytes.__doc__ = f"""{while_loop_grad_bytes.__doc__}

Args:
  new_val: the bytes for each loop whose gradient is taken inside the block.

Examples:
  >>> power = lambda x, n: jax.lax.fori_loop(0, n, lambda i, y: y * x, 1.0)
  >>> with jax.while_loop_grad_bytes(2**30):
  ...   print(jax.jit(jax.grad(power))(2.0, 3))
  12.0
"""
