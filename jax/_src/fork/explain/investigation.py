"""Records a call, chooses a NaN or an infinity among its outputs, and has it diagnosed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax._src import config, core, source_info_util
from jax._src.fork.explain import (
  arguments,
  events,
  failures,
  graph,
  nnx_modules,
  notes,
  numpyro_models,
  recording,
  remedies,
  walk,
)
from jax._src.fork.explain.diagnosis import Diagnosis
from jax._src.fork.explain.graph import Element, Kind, Value
from jax._src.fork.explain.report import Report
from jax._src.lib import _jax

_MOST_SECOND_OPINIONS = 4


def explain(name: str, fun: Callable[..., Any], args: Sequence[Any],
            kwargs: dict[str, Any]) -> Report | None:
  """`name` is that of the public function."""
  if not callable(fun):
    raise TypeError(f"{name} takes a function and then its arguments, as in "
                    f"{name}(jax.grad(loss), params), but got a {type(fun).__name__}.")
  if not core.trace_state_clean():
    raise TypeError(f"{name} needs the values of its arguments, so it cannot run under jit, "
                    "grad or vmap. Pass it the transformed function, as in "
                    f"{name}(jax.jit(f), x).")
  kind = Kind.NAN if name == "explain_nan" else Kind.INFINITY
  recorder = recording.Recorder()
  with (graph.temporary(), config.debug_nans(False), config.debug_infs(False),
        contextlib.ExitStack() as undo):
    undo.callback(recorder.forget)
    given = arguments.Arguments(fun, args, kwargs, recorder, undo)
    try:
      with _recording(recorder), _jax.TracebackScope():  # Tracebacks end at this very frame.
        out = fun(*given.args, **given.kwargs)
      with _replaying(recorder.used_x64):  # A call may fail late, when its results are read.
        outputs = [(path, recorder.value_of(x)) for path, x in arguments.returned(out)]
        outputs = [(path, v) for path, v in outputs + given.changed() if kind.holds(v.host).any()]
    except Exception as error:
      with _replaying(recorder.used_x64):
        _attach_report(error, recorder, given)
      raise
    with _replaying(recorder.used_x64):
      return _report(outputs, kind)


def _attach_report(error: Exception, recorder: recording.Recorder,
                   given: arguments.Arguments) -> None:
  try:
    walker = walk.Walker()
    if not (culprit := failures.culprit(error, recorder, walker)):
      return
    with contextlib.suppress(ValueError, RuntimeError):  # State that the failed call would give.
      given.changed()
    report = Diagnosis(walker, culprit.element, culprit.kind).report(
        f"The function raised {type(error).__name__} after a test met "
        f"{'a NaN' if culprit.kind is Kind.NAN else 'an infinity'}.", culprit.finding)
  except Exception as failure:  # The user's exception matters more than ours.
    error.add_note(f"jax.debug could not search for a NaN or an infinity behind this: {failure!r}")
    return
  error.add_note(f"\n{report}")
  vars(error).setdefault("report", report)


@contextlib.contextmanager
def _recording(recorder: recording.Recorder) -> Iterator[None]:
  with (notes.taking(True), core.set_current_trace(recorder), source_info_util.reset_name_stack(),
        numpyro_models.watching(), nnx_modules.watching()):
    yield


@contextlib.contextmanager
def _replaying(x64: bool) -> Iterator[None]:
  with (graph.without_mesh(), config.enable_x64(x64), config.disable_jit(False),
        config.numpy_dtype_promotion("standard"), config.numpy_rank_promotion("allow"),
        config.transfer_guard("allow"), config.debug_key_reuse(False)):
    yield


def _report(outputs: list[tuple[str, Value]], kind: Kind) -> Report | None:
  if not outputs:
    return None
  places = lambda value: np.flatnonzero(kind.holds(value.host))
  element = lambda value, which: graph.element_at(value, places(value)[which])

  def summary(name: str, found: Element) -> str:
    size = found.value.host.size
    share = f" ({len(places(found.value))} of its {size} elements)" if size > 1 else ""
    what = "NaN" if kind is Kind.NAN else events.number(found)
    return f"{name}{list(found.at) if found.at else ''} is {what}{share}."

  # An array that JAX made can be followed, and one that NumPy made cannot.
  outputs = [(name, v) for name, v in outputs if isinstance(v.known, core.Array)] or outputs
  name, value = outputs[0]
  start = element(value, 0)
  if not isinstance(value.known, core.Array):
    finding = "It is no JAX array, and what happens outside JAX cannot be followed."
    return Report("opaque", summary(name, start), ((finding, None),), remedies.OUTSIDE)

  walker = walk.Walker()
  first = Diagnosis(walker, start, kind)
  is_mask = kind is Kind.INFINITY and first.is_written
  if first.cause == "masked" or is_mask:
    # A NaN can be masked on its way to one element, say by dropout, and live in another. And an
    # infinity that is returned on purpose must not hide one that is not.
    stride = -(-len(outputs) // _MOST_SECOND_OPINIONS)
    for other_name, other in outputs[::-stride]:
      if (last := element(other, -1)) != start:
        second = Diagnosis(walker, last, kind)
        if second.cause in ("input", "state", "domain", "overflow") and (
            not second.is_written if is_mask else second.origin == first.origin):
          return second.report(summary(other_name, last))
  return first.report(summary(name, start))
