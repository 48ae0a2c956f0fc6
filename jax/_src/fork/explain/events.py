"""Describes a step of the walk in the user's terms."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from jax._src.fork.explain import dependence, notes, sources
from jax._src.fork.explain.graph import Node
from jax._src.fork.explain.report import Event
from jax._src.fork.explain.walk import Step
from jax._src.source_info_util import SourceInfo


def at_source(operation: str, source: SourceInfo) -> Event:
  own, package_line = sources.lines(source)
  custom = sources.custom_rule(source)
  derived = [name for note in sources.notes_of(source, notes.Derivative)
             if (name := dependence.name_of(note.of)) != operation and "hi_primitive" not in name]
  return Event(
      operation, line=own[0] if own else None, callers=tuple(own[1:]), package_line=package_line,
      function=sources.library_function(source),
      rule=f"the derivative of {derived[0]}" if derived else custom and f"a {custom}",
      steps=tuple((note.loop, note.step) for note in sources.notes_of(source, notes.Iteration)))


def of_node(node: Node) -> Event:
  return dataclasses.replace(at_source(dependence.name_of(node.primitive), node.source),
                             backward=node.backward)


def of_step(step: Step) -> Event:
  value, at = step.result
  lanes, device = sources.lanes(step.node.source, value.host.shape, at)
  return dataclasses.replace(of_node(step.node), operands=_operands(step), index=at,
                             result=step.result.item.item(), lanes=lanes, device=device)


def _operands(step: Step) -> tuple[Any, ...]:
  """Arrays are copied, so that a report neither holds nor follows the user's."""
  node = step.node
  if step.name in dependence.DECOMPOSITIONS or step.name == "triangular_solve":
    rank = node.inputs[-1 if step.name == "tridiagonal_solve" else 0].host.ndim - 2
    return tuple(v.host[step.result.at[:rank]].copy() for v in node.inputs)
  if step.name == "gather" and not step.operands:
    offsets = node.params["dimension_numbers"].offset_dims
    index = node.inputs[1].host[tuple(i for d, i in enumerate(step.result.at) if d not in offsets)]
    return node.inputs[0].host.copy(), np.squeeze(index).copy()
  return tuple(x.item.item() for x in step.operands)
