"""Keeps programs running that stock accepts only because its types are unsound.

  shard_map(lambda x: pure_callback(f, y, x), in_specs=P("i"), out_specs=P())

Stock types that result as replicated, and the fork as varying, which `out_specs`
then rejects. So a body that fails is traced again with stock's types. If that
works, the program has exactly stock's meaning, and a warning says what to change.
"""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import os
import warnings
from collections.abc import Callable
from typing import Any

from jax._src import api_util, config, pickling, source_info_util, traceback_util

source_info_util.register_exclusion(__file__)
traceback_util.register_exclusion(__file__)

# Part of each equation's context, since derivative rules are traced long after the body.
stock_types = config.State[bool](
    "stock_varying_types", False, "Internal to shard_map's fallback.",
    include_in_jit_key=True, include_in_trace_context=True, include_in_jaxpr_eqn_ctx=True)

_Site = tuple[str, source_info_util.SourceInfo]  # An operation, and where it was called.


@dataclasses.dataclass
class _Call:
  """Where the types of one call of a shard_map differ from stock's."""
  widened: list[_Site] = dataclasses.field(default_factory=list)
  unsummed: list[_Site] = dataclasses.field(default_factory=list)

_current_call = contextvars.ContextVar[_Call | None]("shard_map_call", default=None)

# Until some type has differed from stock's, a second trace could only fail again.
# This is not kept per call, because a cached jit would hide the difference.
_types_have_differed = False

_JAX_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


def use_sound_type(operation: str, *, drops_sum: bool = False) -> bool:
  """Call this before typing a result of `operation` as more varying than stock does.

  `drops_sum` says that a gradient which stock sums will now stay on its device.
  """
  global _types_have_differed
  _types_have_differed = True
  if call := _current_call.get():
    site = operation, source_info_util.current()
    call.widened.append(site)
    if drops_sum:
      call.unsummed.append(site)
  return not stock_types.value


def has_widened() -> bool:
  """Whether the body being traced has, so far, a type that differs from stock's."""
  return bool((call := _current_call.get()) and call.widened)


def warn(message: str) -> None:
  warnings.warn(message, skip_file_prefixes=(_JAX_FOLDER,))


def with_fallback(stock: Callable[..., Any]) -> Callable[..., Any]:
  @functools.wraps(stock)
  @traceback_util.api_boundary
  def _shard_map(f: Callable[..., Any], *, check_vma: bool, **kwargs: Any) -> Any:
    mapped = stock(f, check_vma=check_vma, **kwargs)
    if not check_vma:
      return mapped
    return pickling.stored_as(functools.partial(_shard_map, f, check_vma=True, **kwargs),
                              functools.partial(_run, f, mapped), like=mapped)
  return _shard_map


def _run(f: Callable[..., Any], mapped: Callable[..., Any], *args: Any) -> Any:
  try:
    out, call = _record(mapped, args)
  except (TypeError, ValueError) as error:
    if stock_types.value or not _types_have_differed:
      raise
    return _run_with_stock_types(f, mapped, args, error)
  if call.unsummed and not stock_types.value:
    warn("Inside shard_map, a gradient in a replicated value is taken under a predicate "
         f"that can differ between devices:{_listing(call.unsummed)}\n"
         "It stays on its device. Stock JAX sums it, and hangs if the devices disagree. "
         "To have the sum, make the predicate replicated with jax.lax.pmax. To say that "
         "each device's own is meant, apply jax.lax.pcast(..., to='varying') to the value.")
  return out


def _record(mapped: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Any, _Call]:
  token = _current_call.set(call := _Call())
  try:
    return mapped(*args), call
  finally:
    _current_call.reset(token)


def _run_with_stock_types(f: Callable[..., Any], mapped: Callable[..., Any],
                          args: tuple[Any, ...], error: Exception) -> Any:
  try:
    with stock_types(True):
      out, call = _record(mapped, args)
  except (TypeError, ValueError):
    raise error from error.__cause__
  warn(f"shard_map of {api_util.fun_sourceinfo(f)} treats a value as replicated that "
       "can differ between devices. The result of a callback varies like its operands, "
       f"and that of a branch or loop like its predicate.{_listing(call.widened)}\n"
       "It runs as on stock JAX, whose types hide this, so values and gradients may be "
       "silently wrong. If the value does differ, name its mesh axes in out_specs. If "
       "not, make it (or the predicate) replicated with jax.lax.pmax or jax.lax.pmean. "
       f"With sound types the program fails with:\n{error}")
  return out


def _listing(sites: list[_Site]) -> str:
  lines = (f"\n  * {name} at {source_info_util.summarize(source)}" for name, source in sites)
  return "".join(dict.fromkeys(lines))
