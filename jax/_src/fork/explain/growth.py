"""Tells whether an overflow in a loop is the end of a long growth.

  lax.fori_loop(0, 200, lambda i, x: 2 * x, 1.0)  # Nothing is special about step 127.

A carry may also grow for no ill, as a clock does. So growth is blamed only if the step that
failed goes well with the carry as small as it once was.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import dtypes
from jax._src.fork.explain import graph, notes, sources
from jax._src.fork.explain.graph import Node, Value
from jax._src.fork.explain.loops import History

_LEAST_FACTOR = 10
_NEAR = 1.05
_LEAST_RISES = 3
_MOST_SHOWN = 5


class Growth(NamedTuple):
  sentence: str
  sizes: tuple[tuple[int, float], ...]  # Each with the step that it enters. Empty for a jump.


def find(overflow: Node) -> Growth | None:
  """The growth in the outermost loop around `overflow` that has one."""
  source = overflow.source
  loops = [*(("Python loop", x.history) for x in sources.notes_of(source, notes.Repetition)),
           *((x.loop, x.history) for x in sources.notes_of(source, notes.Iteration))]
  return next(filter(None, itertools.starmap(_in_loop, loops)), None)


def large_argument(ancestors: Iterable[Value], dtype: np.dtype) -> str | None:
  """The growth may have taken place in earlier calls, and then shows in an argument."""
  sizes = {value.argument: _size(value.array) for value in ancestors if value.argument}
  name = max(sizes, key=sizes.__getitem__, default=None)
  if name is None or sizes[name] < float(dtypes.finfo(dtype).max) ** 0.25:
    return None
  return f"It was computed from the argument {name}, with magnitudes up to {sizes[name]:.3g}."


def _size(x: Any) -> float:
  """The largest finite magnitude."""
  if not graph.is_inexact(x):
    return 0.
  sizes = abs(Value(x).host).astype(np.float64)
  return float(sizes.max(where=np.isfinite(sizes), initial=0))


def _num_not_finite(arrays: Sequence[Any]) -> int:
  return sum(int((~np.isfinite(Value(x).host)).sum()) for x in arrays if graph.is_inexact(x))


def _rise(sizes: Sequence[float]) -> range | None:
  """The samples since a size was last near its least, if it has grown by much."""
  least = min(filter(None, sizes), default=0)
  if not least or sizes[-1] < _LEAST_FACTOR * least:
    return None
  return range(max(i for i, size in enumerate(sizes) if 0 < size < _NEAR * least), len(sizes))


def _is_gradual(sizes: Sequence[float]) -> bool:
  factors = [b / a for a, b in itertools.pairwise(sizes) if b > a > 0]
  return len(factors) >= _LEAST_RISES and sizes[-1] / sizes[0] >= 2 * max(factors)


def _in_loop(loop: str, history: History) -> Growth | None:
  last = history.step
  if not last:
    return None
  # A run may be calm for long, so the samples crowd towards its end.
  steps = sorted({0, 1, last // 4, last // 2, last}
                 | {last - 2 ** i for i in range(last.bit_length())})
  sizes = list(zip(*([_size(x) for x in carry] for carry in history.carries(steps))))
  rises = {i: rise for i, each in enumerate(sizes) if (rise := _rise(each))}
  if not rises:
    return None
  most = max(rises, key=lambda i: sizes[i][-1])
  small, large = history.carries([steps[rises[most].start], last])
  shrunk = [small[i] if _size(small[i]) < _size(x) else x for i, x in enumerate(large)]
  try:
    if _num_not_finite(history.outputs(shrunk)) >= _num_not_finite(history.outputs(large)):
      return None
  except (ValueError, RuntimeError):  # A callback in the step has raised.
    return None

  samples = rises[most]
  shown = sorted({samples[round(x)] for x in np.linspace(0, len(samples) - 1, _MOST_SHOWN)})
  found = tuple((history.label(steps[i]), sizes[most][i]) for i in shown)
  name = history.argument(most)
  subject = f"began as {name}" if name else f"has shape {np.shape(large[most])}"
  listed = ", ".join(f"{size:.3g} at step {step}" for step, size in found)
  detail = f"In the array of the carry that {subject}, the largest magnitude was {listed}."
  if not _is_gradual(sizes[most][samples.start:]):
    return Growth(f"The carry of the {loop} had jumped in an earlier step. {detail}", ())
  return Growth(f"That is the end of a growth over {last - steps[samples.start]} steps of the "
                f"{loop}. {detail}", found)
