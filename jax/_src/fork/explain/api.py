"""The public entry point. The rest is imported on the first call, to keep `import jax` quick."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jax._src import traceback_util

if TYPE_CHECKING:
  from jax._src.fork.explain.report import Report


@traceback_util.api_boundary
def explain_nan(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report | None:
  """Calls ``fun(*args, **kwargs)``, and follows one NaN in its output back to its birth.

  A NaN that reaches no output is never blamed. The search sees through ``jit``,
  derivatives, ``vmap``, loops, branches, custom rules and ``shard_map``.

  ``fun`` is called once, and its side effects happen once. Parts of it are then run
  again without them, though a ``pure_callback`` may be called again. No argument is
  donated.

  Args:
    fun: any function that returns a pytree. To explain a gradient, pass ``jax.grad(f)``.
    *args: its positional arguments.
    **kwargs: its keyword arguments.

  Returns:
    None if no output holds a NaN. Otherwise a report to print. Its ``cause`` is
    ``"input"``, ``"domain"``, ``"overflow"`` or ``"masked"``; or, if the NaN cannot be
    followed to its birth, ``"compiled"`` or ``"opaque"``.

  Examples:
    >>> f = lambda x: jnp.where(x > 0, jnp.sqrt(x), 0.0)
    >>> jax.debug.explain_nan(f, -1.0) is None
    True
    >>> jax.debug.explain_nan(jax.grad(f), -1.0).cause
    'masked'
  """
  from jax._src.fork.explain import investigation

  return investigation.explain(fun, args, kwargs)
