"""Keeps programs running that stock accepts only because its types are unsound.

  shard_map(lambda x: pure_callback(f, y, x), in_specs=P("i"), out_specs=P())

Stock types that result as replicated, and the fork as varying, which `out_specs`
then rejects. So a body that fails is traced again with stock's types. If that
works, the program has exactly stock's meaning, and a warning says what to change.
"""

from __future__ import annotations

import contextvars
import functools
import os
import warnings
from collections.abc import Callable
from typing import Any

from jax._src import api_util, config, source_info_util, traceback_util

source_info_util.register_exclusion(__file__)
traceback_util.register_exclusion(__file__)

# Part of each equation's context, since derivative rules are traced long after the body.
_stock_types = config.State[bool](
    "stock_varying_types", False, "Internal to shard_map's fallback.",
    include_in_jit_key=True, include_in_trace_context=True, include_in_jaxpr_eqn_ctx=True)

_unsound_results = contextvars.ContextVar[list[str] | None]("unsound_results", default=None)

# Until some type has differed from stock's, a second trace could only fail again.
# This is not kept per call, because a cached jit would hide the difference.
_types_have_differed = False

_JAX_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


def use_sound_type(operation: str) -> bool:
  """Call this before typing a result of `operation` as more varying than stock does."""
  global _types_have_differed
  if not _stock_types.value:
    _types_have_differed = True
    return True
  if (results := _unsound_results.get()) is not None:
    results.append(f"{operation} at {source_info_util.summarize(source_info_util.current())}")
  return False


def with_fallback(stock: Callable[..., Any]) -> Callable[..., Any]:
  @functools.wraps(stock)
  def _shard_map(f: Callable[..., Any], *, check_vma: bool, **kwargs: Any) -> Any:
    mapped = stock(f, check_vma=check_vma, **kwargs)
    if not check_vma:
      return mapped

    @functools.wraps(mapped)
    @traceback_util.api_boundary
    def wrapped(*args: Any) -> Any:
      try:
        return mapped(*args)
      except (TypeError, ValueError) as error:
        if _stock_types.value or not _types_have_differed:
          raise
        return _run_with_stock_types(f, mapped, args, error)
    return wrapped
  return _shard_map


def _run_with_stock_types(f: Callable[..., Any], mapped: Callable[..., Any],
                          args: tuple[Any, ...], error: Exception) -> Any:
  results: list[str] = []
  token = _unsound_results.set(results)
  try:
    with _stock_types(True):
      out = mapped(*args)
  except (TypeError, ValueError):
    raise error from error.__cause__
  finally:
    _unsound_results.reset(token)

  culprits = "".join(f"\n  * {result}" for result in dict.fromkeys(results))
  warnings.warn(
      f"shard_map of {api_util.fun_sourceinfo(f)} treats a value as replicated that "
      "can differ between devices. The result of a callback varies like its operands, "
      f"and that of a branch or loop like its predicate.{culprits}\n"
      "It runs as on stock JAX, whose types hide this, so values and gradients may be "
      "silently wrong. If the value does differ, name its mesh axes in out_specs. If "
      "not, make it (or the predicate) replicated with jax.lax.pmax or jax.lax.pmean. "
      f"With sound types the program fails with:\n{error}",
      skip_file_prefixes=(_JAX_FOLDER,))
  return out
