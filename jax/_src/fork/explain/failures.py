"""From an exception to the NaN or the infinity that made the function raise, if one did.

Three things raise on a value: a check of checkify, a callback in a branch, as in Equinox's
`error_if`, and Python. Each gives some elements, and `decisions` finds what decided them.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import api, callback, checkify, core, tree_util
from jax._src.fork.base import structure
from jax._src.fork.explain import decisions, events, graph, python_tests, replayable, sources
from jax._src.fork.explain.graph import Element, Kind, Node, Value
from jax._src.fork.explain.recording import Recorder
from jax._src.fork.explain.report import Event
from jax._src.fork.explain.walk import OnlyWhenCompiled, Walker

_MOST_ELEMENTS = 4


class Culprit(NamedTuple):
  element: Element
  kind: Kind
  finding: tuple[str, Event | None]


def culprit(error: BaseException, recorder: Recorder, walker: Walker) -> Culprit | None:
  with _quiet_callbacks():
    for suspect, reader in _suspects(error, recorder, walker):
      with contextlib.suppress(OnlyWhenCompiled, replayable.Unrepeatable, graph.Deleted):
        if found := decisions.find(walker, suspect):
          test = found.test and events.of_step(found.test)
          finding = (f"The test was {test.formula}.", test) if test else reader
          return Culprit(found.element, found.kind, finding)
  return None


@contextlib.contextmanager
def _quiet_callbacks() -> Iterator[None]:
  """The failure has been logged once already."""
  logger, drop = logging.getLogger(callback.__name__), lambda record: False
  logger.addFilter(drop)
  try:
    yield
  finally:
    logger.removeFilter(drop)


def _chain(error: BaseException | None) -> list[BaseException]:
  chain: list[BaseException] = []
  while error and error not in chain:
    chain.append(error)
    error = error.__cause__ or error.__context__
  return chain


def _suspects(error: BaseException, recorder: Recorder,
              walker: Walker) -> Iterator[tuple[Element, tuple[str, Event | None]]]:
  """Each with the finding that tells who read it."""
  if node := _failed_operation(_chain(error), recorder):
    with contextlib.suppress(replayable.Unrepeatable):
      for element, reader in _in_operation(node, walker):
        sentence = f"It was given to {reader.primitive}, which raised."
        yield element, (sentence, events.of_node(reader))
    return
  for test in python_tests.behind(error):
    finding = "It was read by this test in Python.", Event("test", line=sources.line_at(test.frame))
    for element in _in_python(test, recorder):
      yield element, finding


def _failed_operation(chain: list[BaseException], recorder: Recorder) -> Node | None:
  for node, error in recorder.failures:
    if error in chain:
      return node
  for node in recorder.nodes:
    if graph.may_raise(node.primitive, node.params):
      try:
        api.block_until_ready([v.known for v in node.outputs if isinstance(v.known, core.Array)])
      except (ValueError, RuntimeError) as late:
        if any(str(late) in str(error) for error in chain):
          return node
  return None


def _in_operation(node: Node, walker: Walker) -> Iterator[tuple[Element, Node]]:
  if node.primitive is checkify.check_p:
    yield from ((x, node) for x in _first_failure(node.params["err_tree"].unflatten(node.inputs)))
    return
  if not graph.may_raise(node.primitive, node.params):
    return
  branch = None
  while node.open or isinstance(node.shape, (structure.Branches, structure.Loop)):
    if node.open:
      outputs = node.open()
    elif isinstance(node.shape, structure.Branches):
      branch, outputs = node, walker.inside(node)
    else:
      branch, outputs = None, walker.inside(node).step_that_raises()
    if not (inner := _raising(outputs)):
      return
    node = inner
  if branch and node.primitive is callback.pure_callback_p:
    yield Element(branch.inputs[0], ()), node
  yield from ((x, node) for value in node.inputs for x in _not_finite(value))


def _raising(outputs: Sequence[Value]) -> Node | None:
  try:
    for value in outputs:
      _ = value.array
  except graph.Raised as raised:
    return raised.node
  return None


def _first_failure(error: Any) -> list[Element]:
  """What tells the failure that is reported, in an error whose leaves are values."""
  failed = [(graph.element_at(error._code[effect], i), graph.element_at(pred, i))
            for effect, pred in error._pred.items() for i in np.flatnonzero(pred.host)[:1]]
  failed.sort(key=lambda pair: (pair[0].at, pair[0].item))
  # Several checks share a predicate. The code is a constant if there is only one.
  return [code if code.value.node else pred for code, pred in failed[:1]]


def _not_finite(value: Value) -> list[Element]:
  if not decisions.is_searchable(value):
    return []
  return [graph.element_at(value, i) for kind in (Kind.NAN, Kind.INFINITY)
          for i in np.flatnonzero(kind.holds(value.host))[:1]]


def _elements(value: Value, kinds: Sequence[Kind]) -> list[Element]:
  if graph.is_inexact(value.host):
    return [x for x in _not_finite(value) if any(map(x.has, kinds))]
  if not decisions.is_searchable(value):
    return []
  # Of an array of flags, those in the minority are the likeliest to have mattered.
  flags = np.ravel(value.host != 0)
  rare = np.flatnonzero(flags if 0 < 2 * flags.sum() <= flags.size or flags.all() else ~flags)
  return [graph.element_at(value, i) for i in rare[:_MOST_ELEMENTS]]


def _in_python(test: python_tests.Test, recorder: Recorder) -> Iterator[Element]:
  kinds = [kind for kind, seen in ((Kind.NAN, test.sees_nan), (Kind.INFINITY, test.sees_infinity))
           if seen]
  for part in test.parts:
    last = next((node for node in reversed(recorder.nodes)
                 if any(map(part.holds, sources.frames(node.source)))), None)
    if last and len(last.outputs) == 1:
      yield from _elements(last.outputs[0], kinds)
      if not graph.is_inexact(last.outputs[0].host):
        continue  # JAX made the test, so it is known what decided it.
    for x in part.values:
      if isinstance(x, checkify.Error):
        yield from _first_failure(tree_util.tree_map(recorder.value_of, x))
      elif isinstance(x, core.Array) and not isinstance(x, core.Tracer) and not x.is_deleted():
        yield from _elements(recorder.value_of(x), kinds)
