"""Keeps programs running that stock accepts only because its types are unsound.

  shard_map(lambda x: pure_callback(f, y, x), in_specs=P("i"), out_specs=P())

Stock types that result as replicated, and the fork as varying, which `out_specs`
then rejects. So a body that fails is traced again with stock's types. If that
works, the program has exactly stock's meaning, and a warning says what to change.

A body runs twice only if this call widened a type, and the error can be about types.
A cached trace widens without running any Python, so the equations carry a mark.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import traceback
from collections.abc import Callable
from typing import Any

from jax._src import api_util, config, core, source_info_util, traceback_util, util
from jax._src.fork.base import hooks, jaxprs, pickling, structure, vma

# Part of each equation's context, since derivative rules are traced long after the body.
stock_types = config.State[bool](
    "stock_varying_types", False, "Internal to shard_map's fallback.",
    include_in_jit_key=True, include_in_trace_context=True, include_in_jaxpr_eqn_ctx=True)

_Site = tuple[str, source_info_util.SourceInfo]  # An operation, and where it was called.


class _Mark(vma.Tag):
  """Its meaning is the operation that has widened a type."""


@dataclasses.dataclass
class _Differences:
  """Where the types of one call of a shard_map differ from stock's."""
  widened: list[_Site] = dataclasses.field(default_factory=list)
  unsummed: list[_Site] = dataclasses.field(default_factory=list)
  # For each comparison of structs by a library, whether stock would have found them unequal.
  comparisons: set[bool] = dataclasses.field(default_factory=set)
  bound: vma.Bound = dataclasses.field(default_factory=list)  # Searched for marks if it matters.

  def has_widened(self) -> bool:
    while self.bound and not self.widened:
      self.widened += _marks(*self.bound.pop())
    return bool(self.widened)

_current_call = contextvars.ContextVar[_Differences | None]("shard_map_call", default=None)


def use_sound_type(operation: str, *, drops_sum: bool = False) -> bool:
  """Call this before typing a result of `operation` as more varying than stock does.

  If it agrees, make the casts under `marking(operation)`.
  `drops_sum` says that a gradient which stock sums will now stay on its device.
  """
  if call := _current_call.get():
    site = operation, source_info_util.current()
    call.widened.append(site)
    vma.bound_in_body.set(None)  # No mark need be searched for now.
    if drops_sum:
      call.unsummed.append(site)
  return not stock_types.value


def forget_dropped_sums(*bodies: core.Jaxpr) -> None:
  """Stock rejects the loop around `bodies`, so it never made the sums that were dropped there."""
  if (call := _current_call.get()) and call.unsummed:
    lines = {source_info_util.summarize(eqn.source_info) for body in bodies
             for eqn in jaxprs.equations(body) if structure.jaxprs_in(eqn.params)}
    call.unsummed = [site for site in call.unsummed
                     if source_info_util.summarize(site[1]) not in lines]


def marking(operation: str | None) -> contextlib.AbstractContextManager[Any]:
  """A context whose equations are known to widen a type, unless `operation` is None."""
  return contextlib.nullcontext() if operation is None else vma.tagged(_Mark(operation))


def _marks(params: dict[str, Any], source: source_info_util.SourceInfo) -> list[_Site]:
  """The marks on one operation, or else the first in its jaxprs."""
  stack: tuple[Any, ...] = source.name_stack.stack
  return ([(entry.meaning, source) for entry in stack if isinstance(entry, _Mark)]
          or next(filter(None, map(_marks_in, structure.jaxprs_in(params))), []))


@util.weakref_lru_cache
def _marks_in(jaxpr: core.Jaxpr) -> list[_Site]:
  return next(filter(None, (_marks(eqn.params, eqn.source_info) for eqn in jaxpr.eqns)), [])


def comparisons() -> set[bool]:
  return call.comparisons if (call := _current_call.get()) else set()


def is_in_plain_body() -> bool:
  """Whether a body is running, not a rule that it left behind, and has compared no structs."""
  return (call := _current_call.get()) is not None and not call.comparisons


def has_widened() -> bool:
  """Whether the body being traced has, so far, a type that differs from stock's."""
  return bool((call := _current_call.get()) and call.has_widened())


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
  call = _Differences()
  try:
    out = _record(call, mapped, args)
  except (TypeError, ValueError) as error:
    if stock_types.value or not (_can_be_about_types(error) and call.has_widened()):
      raise
    return _run_with_stock_types(f, mapped, args, error)
  if call.unsummed and not stock_types.value:
    hooks.warn(
        "Inside shard_map, a gradient in a replicated value is taken under a predicate "
        f"that can differ between devices:{_listing(call.unsummed)}\n"
        "It stays on its device. Stock JAX sums it, and hangs if the devices disagree. "
        "To have the sum, make the predicate replicated with jax.lax.pmax. To say that "
        "each device's own is meant, apply jax.lax.pcast(..., to='varying') to the value.")
  return out


def _record(call: _Differences, mapped: Callable[..., Any], args: tuple[Any, ...]) -> Any:
  outer, token = _current_call.get(), _current_call.set(call)
  watching = vma.bound_in_body.set(call.bound)
  try:
    out = mapped(*args)
  finally:
    vma.bound_in_body.reset(watching)
    _current_call.reset(token)
  if outer:  # A nested shard_map may widen over the axes of the one around it.
    outer.widened += call.widened
    outer.bound += call.bound
  return out


# Code that uses none of these names cannot see which axes a value varies over.
_TYPE_READERS = frozenset({"aval", "eval_shape", "filter_eval_shape", "get_aval",
                           "manual_axis_type", "mat", "typeof", "vma"})
# JAX's functions that refuse shapes and dtypes, which are the same with stock's types.
_SHAPE_RULES = ("shape_rule", "dtype_rule", "broadcast_shapes", "check_arraylike")


def _can_be_about_types(error: BaseException) -> bool:
  """Judges by the function that raised `error`, or the error that it was raised from."""
  if frames := [frame for frame, _ in traceback.walk_tb(error.__traceback__)]:
    code = frames[-1].f_code
    if (not code.co_name.endswith(_SHAPE_RULES) if code.co_filename.startswith(hooks.JAX_FOLDER)
        else _TYPE_READERS.intersection(code.co_names)):
      return True
  earlier = error.__context__
  return isinstance(earlier, (TypeError, ValueError)) and _can_be_about_types(earlier)


def _run_with_stock_types(f: Callable[..., Any], mapped: Callable[..., Any],
                          args: tuple[Any, ...], error: Exception) -> Any:
  call = _Differences()
  try:
    with stock_types(True):
      out = _record(call, mapped, args)
  except (TypeError, ValueError):
    raise error from error.__cause__
  hooks.warn(
      f"shard_map of {api_util.fun_sourceinfo(f)} treats a value as replicated that "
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
