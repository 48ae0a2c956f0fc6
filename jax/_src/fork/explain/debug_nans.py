"""jax_debug_nans stops at the first NaN, which may be harmless. Its errors say what else to try."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jax._src import config, traceback_util

_NOTE = ("This is the first NaN that was made, and it may never reach a result. "
         "jax.debug.explain_nan(fun, *args) follows a NaN in the result of fun back to its cause.")


def with_note(stock: Callable[..., Any]) -> Callable[..., Any]:
  @functools.wraps(stock)
  def check(*args: Any) -> Any:
    try:
      return stock(*args)
    except FloatingPointError as error:
      if (config.debug_nans.value and "(inf)" not in str(error)
          and _NOTE not in getattr(error, "__notes__", ())):
        error.add_note(_NOTE)
      raise
  return check


def with_filtered_note(stock: Callable[..., Any]) -> Callable[..., Any]:
  """For a function that filters its tracebacks, which must lose the wrapper's frame too."""
  return traceback_util.api_boundary(with_note(stock))
