"""Records a call, chooses a NaN among its outputs, and has it diagnosed."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax._src import config, core, source_info_util, tree_util
from jax._src.fork.explain import graph, notes, numpyro_models, recording, remedies, walk
from jax._src.fork.explain.diagnosis import Diagnosis
from jax._src.fork.explain.graph import Element, Kind, Value
from jax._src.fork.explain.report import Report
from jax._src.lib import _jax

_MOST_SECOND_OPINIONS = 4


def explain(fun: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Report | None:
  if not callable(fun):
    raise TypeError("explain_nan takes a function and then its arguments, as in "
                    f"explain_nan(jax.grad(loss), params), but got a {type(fun).__name__}.")
  if not core.trace_state_clean():
    raise TypeError("explain_nan needs the values of its arguments, so it cannot run under jit, "
                    "grad or vmap. Pass it the transformed function, as in "
                    "explain_nan(jax.jit(f), x).")
  recorder = recording.Recorder()
  with graph.temporary(), config.debug_nans(False), config.debug_infs(False):
    args = [_labelled(x, name, recorder) for x, name in zip(args, _names(fun, len(args)))]
    kwargs = {name: _labelled(x, name, recorder) for name, x in kwargs.items()}
    with (notes.taking(True), core.set_current_trace(recorder), source_info_util.reset_name_stack(),
          numpyro_models.watching(), _jax.TracebackScope()):
      out = fun(*args, **kwargs)
    outputs = [(f"output{tree_util.keystr(path)}", recorder.value_of(x))
               for path, x in tree_util.tree_flatten_with_path(out)[0] if _is_number(x)]
    with _replaying(recorder.used_x64):
      return _report([(name, v) for name, v in outputs if Kind.NAN.holds(v.host).any()])


def _is_number(x: Any) -> bool:
  return isinstance(x, (float, complex)) or (
      isinstance(x, (core.Array, core.Ref, np.ndarray, np.generic)) and graph.is_inexact(x))


def _names(fun: Callable[..., Any], count: int) -> list[str]:
  names = []
  with contextlib.suppress(TypeError, ValueError):  # Not every callable has a signature.
    names = [p.name for p in inspect.signature(fun).parameters.values()
             if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
  return [names[i] if i < len(names) else f"args[{i}]" for i in range(count)]


def _labelled(argument: Any, name: str, recorder: recording.Recorder) -> Any:
  """Names the arrays in `argument`. Other numbers become arrays if they could be blamed."""
  paths, tree = tree_util.tree_flatten_with_path(argument)
  leaves = []
  for path, x in paths:
    if _is_number(x):
      if not isinstance(x, (core.Array, core.Ref)):
        with np.errstate(over="ignore"):  # A float64 may be infinite as a float32.
          x = x if np.isfinite(Value(x).host).all() else core.stage_p.bind(x)
      value = recorder.value_of(x)
      value.argument, value.is_unrecorded = name + tree_util.keystr(path), False
    leaves.append(x)
  unchanged = all(x is original for x, (_, original) in zip(leaves, paths))
  return argument if unchanged else tree_util.tree_unflatten(tree, leaves)


@contextlib.contextmanager
def _replaying(x64: bool) -> Iterator[None]:
  with (graph.without_mesh(), config.enable_x64(x64), config.disable_jit(False),
        config.numpy_dtype_promotion("standard"), config.numpy_rank_promotion("allow"),
        config.transfer_guard("allow"), config.debug_key_reuse(False)):
    yield


def _report(outputs: list[tuple[str, Value]]) -> Report | None:
  if not outputs:
    return None
  nans = lambda value: np.flatnonzero(Kind.NAN.holds(value.host))

  def element(value: Value, which: int) -> Element:
    return Element(value, tuple(map(int, np.unravel_index(nans(value)[which], value.host.shape))))

  def summary(name: str, nan: Element) -> str:
    size = nan.value.host.size
    share = f" ({len(nans(nan.value))} of its {size} elements)" if size > 1 else ""
    return f"{name}{list(nan.at) if nan.at else ''} is NaN{share}."

  # An array that JAX made can be followed, and one that NumPy made cannot.
  outputs = [(name, v) for name, v in outputs if isinstance(v.known, core.Array)] or outputs
  name, value = outputs[0]
  nan = element(value, 0)
  if not isinstance(value.known, core.Array):
    finding = "It is no JAX array, and what happens outside JAX cannot be followed."
    return Report("opaque", summary(name, nan), ((finding, None),), remedies.OUTSIDE)

  walker = walk.Walker()
  first = Diagnosis(walker, nan)
  if first.cause == "masked":
    # A NaN can be masked on its way to one element, say by dropout, and live in another.
    stride = -(-len(outputs) // _MOST_SECOND_OPINIONS)
    for other_name, other in outputs[::-stride]:
      if (other_nan := element(other, -1)) != nan:
        second = Diagnosis(walker, other_nan)
        if second.cause in ("input", "domain", "overflow") and second.origin == first.origin:
          return second.report(summary(other_name, other_nan))
  return first.report(summary(name, nan))
