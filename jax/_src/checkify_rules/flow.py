"""What is known of the values of one jaxpr, and where a NaN in them must surface.

  y = jnp.tanh(x @ w + b).sum()

A NaN made by the product or the addition is still there in the sum, so one test of
`y` screens all four operations. A value needs a test of its own only where its NaN
could vanish: in a comparison, a select, a slice, or by never being used.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jax._src import core
from jax._src.checkify_rules import probes


class Facts(enum.Flag):
  NONE = 0
  CLEAN = enum.auto()  # If it holds a NaN, an earlier check has failed.
  MASK = enum.auto()  # It may be made from booleans. See `masks`.
  OWN_MASK = enum.auto()  # Those booleans are this program's, and not an enclosing one's.
  NONNEGATIVE = enum.auto()
  NONZERO = enum.auto()

MASKS = Facts.MASK | Facts.OWN_MASK


def common(facts: Iterable[Facts]) -> Facts:
  """The facts of a value that is drawn from several."""
  facts = list(facts)
  if not facts:
    return Facts.NONE
  return functools.reduce(operator.and_, facts) | (functools.reduce(operator.or_, facts) & MASKS)


# A fate is a set of bits that says where a NaN in a value is certain to arrive:
# at a test, and at which of the jaxpr's outputs.
TESTED = 1


def output_bit(position: int) -> int:
  return 2 << position


@dataclasses.dataclass(frozen=True)
class Summary:
  """The flow through a jaxpr, for its caller."""
  fates: tuple[int, ...]  # Of each input.
  facts: tuple[Facts, ...]  # Of each output.
  untested: int  # The bits of the outputs that the caller must have tested.


class Flow:
  """Values are known by identity. Only a screening, which is always staged, keeps them alive."""

  def __init__(self, screening: bool):
    self._screening = screening
    self._facts: dict[int, tuple[weakref.ref[Any], Facts]] = {}
    self._untested: dict[int, Any] = {}
    self._edges: list[tuple[Any, Sequence[Any]]] = []

  def facts(self, x: Any) -> Facts:
    if (known := self._facts.get(id(x))) and known[0]() is x:
      return known[1]
    if (value := probes.constant(x)) is not None and not np.isnan(value):
      real = value.dtype.kind != "c"
      return (Facts.CLEAN | (Facts.NONNEGATIVE if real and value >= 0 else Facts.NONE)
              | (Facts.NONZERO if abs(value.item()) > 1e-30 else Facts.NONE))  # Not subnormal.
    return Facts.NONE

  def is_clean(self, xs: Iterable[Any]) -> bool:
    return all(Facts.CLEAN in self.facts(x) for x in probes.inexact(xs))

  def learn(self, x: Any, facts: Facts) -> None:
    if facts and isinstance(x, (core.Tracer, probes.Array)):
      self._facts[id(x)] = weakref.ref(x), facts

  def test_later(self, x: Any) -> None:
    self._untested[id(x)] = x

  def carries(self, sources: Iterable[Any], results: Sequence[Any]) -> None:
    """Any NaN in a source is also in one of `results`, or was tested if there are none."""
    if self._screening:
      self._edges += [(x, results) for x in sources]

  def follow(self, summary: Summary, operands: Sequence[Any], outs: Sequence[Any]) -> None:
    """Continues through a call."""
    for position, (x, facts) in enumerate(zip(outs, summary.facts, strict=True)):
      self.learn(x, facts)
      if summary.untested & output_bit(position) and probes.is_kind(x, np.inexact):
        self.test_later(x)
    for x, fate in zip(operands, summary.fates, strict=True):
      if fate & TESTED:
        self.carries([x], [])
      elif fate:
        self._edges += [(x, [y]) for i, y in enumerate(outs) if fate & output_bit(i)]

  def finish(self, inputs: Sequence[Any], outs: Sequence[Any],
             feeds: Sequence[int | None] | None) -> tuple[list[Any], Summary]:
    """Returns the values to test now. Those that reach an output are left to the caller.

    With `feeds=None` nothing is left. Otherwise `feeds[i]` is the input that output i
    becomes in the next step of a loop, if any. Such an output can wait only if the
    next step will not lose its NaN.
    """
    fates: dict[int, int] = collections.defaultdict(int)
    for position, x in enumerate(outs if self._screening else ()):
      fates[id(x)] |= output_bit(position)
    for source, results in reversed(self._edges):
      fates[id(source)] |= functools.reduce(operator.and_, (
          fates[id(y)] | (TESTED if id(y) in self._untested else 0) for y in results
      )) if results else TESTED

    can_wait = sum(output_bit(i) for i, feed in enumerate(feeds or ())
                   if feed is None or fates[id(inputs[feed])] & TESTED)
    now, untested = [], 0
    for key, x in reversed(self._untested.items()):
      if fates[key] & (TESTED | untested):
        continue
      if exits := fates[key] & can_wait:
        untested |= exits & -exits  # The lowest bit.
      else:
        now.append(x)
    return now[::-1], Summary(tuple(fates[id(x)] for x in inputs),
                              tuple(map(self.facts, outs)), untested)
