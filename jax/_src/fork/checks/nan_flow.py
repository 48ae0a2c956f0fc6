"""What is known of the values of one jaxpr, and where a NaN in them must surface.

  y = jnp.tanh(x @ w + b).sum()

A NaN made by the product or the addition is still there in the sum, so one test of
`y` screens all four operations. A value needs a test of its own only where its NaN
could vanish: in a comparison, a select, a slice, or by never being used. Only a value
that is `CLEAN` is tested in the place of others, so a test that fails is never a false alarm.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from jax._src import core
from jax._src.fork.checks import arrays


class Facts(enum.Flag):
  NONE = 0
  ACCOUNTED = 1  # If it holds a NaN, an earlier check has failed or an argument holds one.
  CLEAN = 2 | ACCOUNTED  # If it holds a NaN, an earlier check has failed.
  MASK = 4  # It may be made from booleans. See `booleans`.
  OWN_MASK = 8  # Those booleans are this program's, and not an enclosing one's.
  NONNEGATIVE = 16
  NONZERO = 32
  WRAPPED = 64  # Indices, to which the size of their axis was added if they were negative.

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
    self._conditional: list[tuple[Any, Any]] = []
    self._edges: list[tuple[Any, Sequence[Any]]] = []

  def facts(self, x: Any) -> Facts:
    if (known := self._facts.get(id(x))) and known[0]() is x:
      return known[1]
    if (value := arrays.constant(x)) is not None and not np.isnan(value):
      real = value.dtype.kind != "c"
      return (Facts.CLEAN | (Facts.NONNEGATIVE if real and value >= 0 else Facts.NONE)
              | (Facts.NONZERO if abs(value.item()) > 1e-30 else Facts.NONE))  # Not subnormal.
    return Facts.NONE

  def is_clean(self, xs: Iterable[Any]) -> bool:
    return self.cleanness(xs) == Facts.CLEAN

  def cleanness(self, xs: Iterable[Any]) -> Facts:
    """What is known of a value that has a NaN only if one of `xs` does."""
    return functools.reduce(operator.and_, map(self.facts, arrays.inexact(xs)), Facts.CLEAN)

  def learn(self, x: Any, facts: Facts) -> None:
    if facts and isinstance(x, (core.Tracer, arrays.Array)):
      self._facts[id(x)] = weakref.ref(x), facts

  def test_later(self, x: Any) -> None:
    self._untested[id(x)] = x

  def carries(self, sources: Iterable[Any], results: Sequence[Any]) -> None:
    """Any NaN in a source is also in one of `results`, or was tested if there are none."""
    if self._screening:
      self._edges += [(x, results) for x in sources]

  def follow(self, summary: Summary, operands: Sequence[Any], outs: Sequence[Any],
             was_computed: Callable[[int], Any] = lambda position: np.True_) -> None:
    """Continues through a call.

    A branch or a loop may hand on an operand in place of an output that it left untested.
    `was_computed` says that it did not.
    """
    for position, (x, facts) in enumerate(zip(outs, summary.facts, strict=True)):
      self.learn(x, facts)
      if summary.untested & output_bit(position) and arrays.is_kind(x, np.inexact):
        if Facts.CLEAN in facts:
          self.test_later(x)
        else:
          self._conditional.append((x, was_computed(position)))
    for x, fate in zip(operands, summary.fates, strict=True):
      if fate & TESTED:
        self.carries([x], [])
      elif fate:
        self._edges += [(x, [y]) for i, y in enumerate(outs) if fate & output_bit(i)]

  def finish(self, inputs: Sequence[Any], outs: Sequence[Any],
             feeds: Sequence[int | None] | None) -> tuple[list[tuple[Any, Any]], Summary]:
    """Returns the values to test now, each with its condition or None.

    Those that reach an output are left to the caller. With `feeds=None` nothing is left.
    Otherwise `feeds[i]` is the input that output i becomes in the next step of a loop, if
    any. Such an output can wait only if the next step will not lose its NaN.
    """
    fates: dict[int, int] = collections.defaultdict(int)
    for position, x in enumerate(outs if self._screening else ()):
      fates[id(x)] |= output_bit(position)
    for source, results in reversed(self._edges):
      fates[id(source)] |= functools.reduce(operator.and_, (
          fates[id(y)] | (TESTED if id(y) in self._untested else 0) for y in results
      )) if results else TESTED

    can_wait = sum(output_bit(i) for i, feed in enumerate(feeds or ())
                   if Facts.CLEAN in self.facts(outs[i])
                   and (feed is None or fates[id(inputs[feed])] & TESTED))
    now, untested = [], 0
    for key, x in reversed(self._untested.items()):
      if fates[key] & (TESTED | untested):
        continue
      if exits := fates[key] & can_wait:
        untested |= exits & -exits  # The lowest bit.
      else:
        now.append((x, None))
    return [*self._conditional, *now[::-1]], Summary(tuple(fates[id(x)] for x in inputs),
                                                     tuple(map(self.facts, outs)), untested)
