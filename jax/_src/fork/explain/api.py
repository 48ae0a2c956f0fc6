"""The public entry points. The rest is imported on the first call, to keep `import jax` quick."""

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
  derivatives, ``vmap``, loops, branches, custom rules and ``shard_map``. What ``fun`` writes
  into its arguments, such as Refs and Flax NNX modules, counts as output.

  ``fun`` is called once, and its side effects happen once. Parts of it are then run
  again without them, though a ``pure_callback`` may be called again. No argument is
  donated.

  If ``fun`` raises, the exception propagates. If a NaN or an infinity made it raise, the
  report is printed with the exception, and is its attribute ``report``.

  Args:
    fun: any function. To explain a gradient, pass ``jax.grad(f)``.
    *args: its positional arguments.
    **kwargs: its keyword arguments.

  Returns:
    None if no output holds a NaN. Otherwise a report to print. Its ``cause`` is
    ``"input"``, ``"state"``, ``"domain"``, ``"overflow"`` or ``"masked"``; or, if the NaN
    cannot be followed to its birth, ``"compiled"`` or ``"opaque"``.

  Examples:
    >>> f = lambda x: jnp.where(x > 0, jnp.sqrt(x), 0.0)
    >>> jax.debug.explain_nan(f, -1.0) is None
    True
    >>> jax.debug.explain_nan(jax.grad(f), -1.0).cause
    'masked'

  See Also:
    :func:`jax.debug.explain_inf`
  """
  from jax._src.fork.explain import investigation

  return investigation.explain("explain_nan", fun, args, kwargs)


@traceback_util.api_boundary
def explain_inf(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report | None:
  """Calls ``fun(*args, **kwargs)``, and follows one infinity in its output back to its birth.

  That may be an overflow, a pole such as ``log(0)``, or an observation outside the support
  of a density. An infinity that reaches no output, such as a mask of attention, is never
  blamed. In all else this is like :func:`jax.debug.explain_nan`.

  Args:
    fun: any function. To explain a gradient, pass ``jax.grad(f)``.
    *args: its positional arguments.
    **kwargs: its keyword arguments.

  Returns:
    None if no output holds an infinity, even if one holds a NaN. Otherwise a report to print.

  Examples:
    >>> log_likelihood = lambda x: jax.scipy.stats.expon.logpdf(x).sum()
    >>> report = jax.debug.explain_inf(log_likelihood, jnp.array([1.0, -2.0, 3.0]))
    >>> report.cause, report.argument, report.index
    ('domain', 'x', (1,))
  """
  from jax._src.fork.explain import investigation

  return investigation.explain("explain_inf", fun, args, kwargs)
