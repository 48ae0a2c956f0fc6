"""What `jax.debug.explain_nan` and `explain_inf` return, and how it prints."""

from __future__ import annotations

import dataclasses
import html
import os
import textwrap
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
from jax._src.fork.explain import operations

Cause = Literal["input", "state", "domain", "overflow", "masked", "compiled", "opaque"]

_WIDTH = 96
_MOST_CALLERS = 3
_MOST_ELEMENTS = 9


@dataclasses.dataclass(frozen=True)
class Line:
  """A line of source, and the columns of the expression in it."""
  file: str
  number: int
  function: str
  text: str
  columns: tuple[int, int]
  package_file: str | None = None  # For a file of an installed package, its short path.

  def __str__(self) -> str:
    path = self.package_file or self.file.removeprefix(os.getcwd() + os.sep)
    return f"{path}:{self.number} in {self.function}"


@dataclasses.dataclass(frozen=True, eq=False)
class Event:
  """One element of the result of one operation.

  Attributes:
    operation: the name of the primitive.
    operands: the numbers that went into the element. For a matmul they are the two
      factors of the term at fault, and for a decomposition the matrix.
    result: the element.
    index: its index in the result, with the axes of vmap. In a shard_map it is within the shard.
    line: the user's line, if there is one.
    callers: the user's lines that led to `line`, innermost first.
    package_line: the line in an installed package, such as Flax, that `line` led to.
    function: the function of JAX that the operation is a part of.
    rule: the derivative rule that it is a part of.
    backward: whether it belongs to a backward pass.
    steps: ("scan" or "while_loop", step) for each loop around it, outermost first.
    lanes: the lane of each vmap around it, outermost first.
    device: in a shard_map, the place of the device along each mesh axis.
    scope: the name scopes around it, such as the path of a Flax module.
  """
  operation: str
  operands: tuple[Any, ...] = ()
  result: Any = None
  index: tuple[int, ...] = ()
  line: Line | None = None
  callers: tuple[Line, ...] = ()
  package_line: Line | None = None
  function: str | None = None
  rule: str | None = None
  backward: bool = False
  steps: tuple[tuple[str, int], ...] = ()
  lanes: tuple[int, ...] = ()
  device: Mapping[Hashable, int] = dataclasses.field(default_factory=dict)
  scope: str = ""

  @property
  def formula(self) -> str:
    """Such as "sqrt(-1) = nan"."""
    if self.result is None:
      return self.operation
    operands = ", ".join(map(show, self.operands)) or "..."
    if self.operands and any(self.operation == p.name for p in operations.CONTRACTIONS):
      operands = f"... + {' * '.join(map(show, self.operands))} + ..."
    return f"{self.operation}({operands}) = {show(self.result)}"

  def _lines(self) -> Iterator[str]:
    yield ", ".join([
        "backward pass" if self.backward else "forward pass",
        *(f"in {part}" for part in (self.function, self.rule) if part),
        *(f"{loop} step {step}" for loop, step in self.steps),
        *(f"vmap lane {lane}" for lane in self.lanes),
        *(f"device {name}={place}" for name, place in self.device.items()),
        *([f"element {list(self.index)}"] if self.index and self.index != self.lanes else [])])
    if self.scope:
      yield f"scope {self.scope}"
    if line := self.line or self.package_line:
      yield str(line)
      if line.text:
        start, end = line.columns
        yield f"  {line.text}"
        yield f"  {' ' * start}{'^' * (end - start)}"
    if self.line and self.package_line:
      yield f"inside {self.package_line}"
    yield from list(dict.fromkeys(f"called from {line}" for line in self.callers))[:_MOST_CALLERS]

  def __str__(self) -> str:
    return "\n".join([self.formula, *self._lines()])


def show(x: Any) -> str:
  if np.size(x) > _MOST_ELEMENTS:
    return f"{x.dtype}{list(x.shape)}"
  if np.ndim(x):
    return f"[{', '.join(map(show, x))}]"
  x = np.asarray(x).item()
  return f"{x:.7g}" if isinstance(x, (float, complex)) else str(x)


@dataclasses.dataclass(frozen=True, eq=False)
class Report:
  """Where one NaN or infinity came from.

  Attributes:
    cause: "input", "state", "domain", "overflow" or "masked". If the number cannot be
      followed to its birth, "compiled" or "opaque".
    summary: which number was followed.
    findings: the chain of events, each with a sentence, in the order in which they print.
    remedy: what to do about it.
    origin: the operation that made the number, or that first used one from outside.
    operand: if `origin` is inside an installed package, the user's operation that fed it.
    infinity: the operation that made the infinity which became the NaN.
    mask: the operation that made the zero tangent or cotangent.
    argument: the argument that held the NaN or the infinity, such as "batch['x']".
    index: the element of that argument, or of an array that the function closes over.
    growth: if the carry of a loop grew until it overflowed, (step, size) for a few steps.
  """
  cause: Cause
  summary: str
  findings: tuple[tuple[str, Event | None], ...]
  remedy: str
  origin: Event | None = None
  operand: Event | None = None
  infinity: Event | None = None
  mask: Event | None = None
  argument: str | None = None
  index: tuple[int, ...] | None = None
  growth: tuple[tuple[int, float], ...] = ()

  def __str__(self) -> str:
    fill = lambda text: textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
    paragraphs = [fill(f"{self.summary} Cause: {self.cause}.")]
    for sentence, event in self.findings:
      details = [f"    {line}".rstrip() for line in event._lines()] if event else []
      paragraphs.append("\n".join([fill(sentence), *details]))
    return "\n\n".join([*paragraphs, fill(f"Remedy: {self.remedy}")])

  __repr__ = __str__

  def _repr_html_(self) -> str:
    parts = [f"<p>{html.escape(self.summary)} Cause: <b>{self.cause}</b>.</p>"]
    for sentence, event in self.findings:
      parts.append(f"<p>{html.escape(sentence)}</p>")
      if event:
        details = html.escape("\n".join(event._lines()))
        parts.append(f'<pre style="margin-left: 2em">{details}</pre>')
    return f"<div>{''.join(parts)}<p><b>Remedy:</b> {html.escape(self.remedy)}</p></div>"
