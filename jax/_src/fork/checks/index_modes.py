"""Indexing with `mode="fill"`, `"drop"`, `"clip"` or `"wrap"` allows any index.

  x.at[i].add(1)               # Checked.
  x.at[i].add(1, mode="drop")  # The same primitive and parameters, but not checked.

A jaxpr does not tell these apart, so the choice goes in the equation's context, which
batching and differentiation hand on. "promise_in_bounds" is a promise, and is checked.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from jax._src import config
from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.fork.checks import tracing

# None until an indexing function is entered. The outermost decides, because it may
# pass its own default on as a mode.
any_index = config.State[bool | None](
    "checkify_allows_any_index", None, "Internal to checkify.",
    include_in_trace_context=True, include_in_jaxpr_eqn_ctx=True)


def _deciding(stock: Function, allows: Callable[..., bool]) -> Function:
  @functools.wraps(stock)
  def index(*args: Any, **kwargs: Any) -> Any:
    if tracing.checks.value != tracing.Checks.AUTOMATIC or any_index.value is not None:
      return stock(*args, **kwargs)
    with any_index(allows(*args, **kwargs)):
      return stock(*args, **kwargs)
  return index


def honoring_mode(stock: Function) -> Function:
  """For a function with a `mode` parameter."""
  def allows(*args: Any, **kwargs: Any) -> bool:
    mode = inspect.signature(stock).bind(*args, **kwargs).arguments.get("mode")
    return mode is not None and str(getattr(mode, "name", mode)).lower() != "promise_in_bounds"
  return inside_its_jit(_deciding, stock, allows)


def out_of_bounds_by_design(stock: Function) -> Function:
  """For a library function that relies on indices being clamped or dropped."""
  return _deciding(stock, lambda *args, **kwargs: True)
