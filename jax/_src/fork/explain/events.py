"""Describes a step of the walk in the user's terms."""

from __future__ import annotations

import dataclasses
from typing import Any

from jax._src import hijax
from jax._src.fork.explain import notes, operations, report, sources
from jax._src.fork.explain.graph import Element, Node
from jax._src.fork.explain.report import Event
from jax._src.fork.explain.walk import Step
from jax._src.fork.explain.with_strong_zeros import ordinary
from jax._src.lax import linalg
from jax._src.source_info_util import SourceInfo

_HIJAX = hijax.call_hi_primitive_p, hijax.call_hi_primitive_linearized_p


def at_source(operation: str, source: SourceInfo) -> Event:
  own, package_line = sources.lines(source)
  custom = sources.custom_rule(source)
  derived = [primitive.name for note in sources.notes_of(source, notes.Derivative)
             if (primitive := ordinary(note.of)).name != operation and primitive not in _HIJAX]
  return Event(
      operation, line=own[0] if own else None, callers=tuple(own[1:]), package_line=package_line,
      function=sources.library_function(source), scope=sources.scope(source),
      rule=f"the derivative of {derived[0]}" if derived else custom and f"a {custom}",
      steps=tuple((note.loop, note.step) for note in sources.notes_of(source, notes.Iteration)))


def of_node(node: Node) -> Event:
  return dataclasses.replace(at_source(ordinary(node.primitive).name, node.source),
                             backward=node.backward)


def of_step(step: Step) -> Event:
  value, at = step.result
  index, lanes, device = sources.place(step.node.source, value.host.shape, at)
  return dataclasses.replace(of_node(step.node), operands=_operands(step), index=index,
                             result=step.result.item.item(), lanes=lanes, device=device)


def number(element: Element) -> str:
  return report.show(element.item)


def _operands(step: Step) -> tuple[Any, ...]:
  """Arrays are copied, so that a report neither holds nor follows the user's."""
  node = step.node
  if step.primitive in operations.DECOMPOSITIONS or step.primitive is linalg.triangular_solve_p:
    rank = node.inputs[-1 if step.primitive is linalg.tridiagonal_solve_p else 0].host.ndim - 2
    return tuple(v.host[step.result.at[:rank]].copy() for v in node.inputs)
  return tuple(x.item.item() for x in step.operands)
