"""A Python loop around a jitted step has a carry too: what each call hands to the next.

  for batch in batches:
    params = step(params, batch)
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from jax._src import api, core
from jax._src.fork.base import structure
from jax._src.fork.explain import sources
from jax._src.fork.explain.graph import Node


def _previous(call: Node) -> Node | None:
  return next((v.node for v in call.inputs
               if v.node and isinstance(v.node.shape, structure.Call) and call.shape
               and v.node.shape.jaxprs == call.shape.jaxprs
               and sources.same_call(v.node.source, call.source)), None)


class History:
  """The calls from one line that led up to `last`. It serves as a `loops.History` does."""

  def __init__(self, last: Node, replayable: core.Jaxpr):
    self._last, self._replayable = last, replayable

  @functools.cached_property
  def _calls(self) -> list[Node]:
    calls = [self._last]
    while earlier := _previous(calls[-1]):
      calls.append(earlier)
    return calls[::-1]

  @property
  def _positions(self) -> list[int]:
    return [i for i, v in enumerate(self._last.inputs) if v.node is self._calls[-2]]

  @property
  def step(self) -> int:
    return len(self._calls) - 1

  def carries(self, steps: Sequence[int]) -> Iterator[list[Any]]:
    return ([self._calls[step].inputs[i].array for i in self._positions] for step in steps)

  def outputs(self, carry: list[Any]) -> list[Any]:
    given = dict(zip(self._positions, carry))
    return self._compiled(*(given.get(i, v.array) for i, v in enumerate(self._last.inputs)))

  @functools.cached_property
  def _compiled(self) -> Any:
    return api.jit(core.jaxpr_as_fun(self._replayable))

  def label(self, step: int) -> int:
    return step

  def argument(self, position: int) -> str | None:
    return self._calls[0].inputs[self._positions[position]].argument
