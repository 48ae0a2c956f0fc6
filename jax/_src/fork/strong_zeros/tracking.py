"""Follows tangents through the Python code of a derivative rule.

Tangents are known by identity and are not boxed in tracers. So a rule sees just the
values that it would see without the flag, and may still hand them to NumPy.
"""

from __future__ import annotations

import contextlib
import contextvars
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax._src import basearray, core
from jax._src import linear_util as lu
from jax._src.fork.base import structure
from jax._src.fork.strong_zeros import rewrite

Marks = weakref.WeakValueDictionary[int, Any]

innermost = contextvars.ContextVar["TangentTrace | None"]("tangent_trace", default=None)


class TangentTrace(core.Trace):
  """Hands operations on to `parent`, with twins in place of products with tangents."""

  def __init__(self, parent: core.Trace, marks: Marks | None = None):
    super().__init__()
    self.parent = parent
    self.marks = Marks() if marks is None else marks
    self.requires_low = False

  def is_tangent(self, x: Any) -> bool:
    return id(x) in self.marks

  def mark(self, x: Any) -> Any:
    if isinstance(x, (core.Tracer, basearray.Array)) and rewrite.can_be_tangent(core.typeof(x)):
      self.marks[id(x)] = x
    return x

  def adopt(self, tangent: Any, primals: Sequence[Any] = ()) -> Any:
    """Marks `tangent`, or a copy if it is no array yet or is also one of `primals`."""
    from jax._src.lax import lax

    with core.set_current_trace(self.parent):
      if isinstance(tangent, (float, complex, np.inexact, np.ndarray)):
        if rewrite.can_be_tangent(core.typeof(tangent)):
          tangent = core.stage_p.bind(tangent)
      elif any(tangent is x for x in primals) and isinstance(tangent, basearray.Array):
        tangent = lax.copy_p.bind(tangent)
    return self.mark(tangent)

  def stage_value(self, val: Any) -> Any:
    staged = self.parent.stage_value(val)
    return self.mark(staged) if self.is_tangent(val) else staged

  def process_primitive(self, primitive: core.Primitive, args: Sequence[Any],
                        params: dict[str, Any], /) -> Any:
    # Outside all tracing, a call keeps the arrays that it closes over in its jaxpr.
    shape = structure.of(primitive, params)
    closed_over = shape.jaxpr.consts if isinstance(shape, structure.Call) else ()
    tangents = tuple(map(self.is_tangent, (*closed_over, *args)))
    avals = [core.typeof(x) for x in args]
    if not any(tangents):
      return primitive.bind_with_trace(self.parent, args, avals, params)
    primitive, params, results = rewrite.operation(primitive, params, avals, tangents)
    out = primitive.bind_with_trace(self.parent, args, avals, params)
    for i, x in enumerate(out if primitive.multiple_results else [out]):
      if results is None or results[i]:
        self.mark(x)
    return out

  def process_custom_jvp_call(self, primitive: core.Primitive, fun: lu.WrappedFun,
                              jvp: lu.WrappedFun, args: Sequence[Any], /, **params: Any) -> Any:
    tangents = list(map(self.is_tangent, args))
    return self._custom_call(primitive, args, params,
                             (self._entering(fun, tangents), self._entering(jvp, tangents)))

  def process_custom_vjp_call(self, primitive: core.Primitive, fun: lu.WrappedFun,
                              fwd: lu.WrappedFun, bwd: lu.WrappedFun, args: Sequence[Any], /,
                              **params: Any) -> Any:
    tangents = list(map(self.is_tangent, args))
    paired = [flag for is_tangent in tangents for flag in (is_tangent, False)]
    return self._custom_call(primitive, args, params,
                             (self._entering(fun, tangents), self._entering(fwd, paired), bwd))

  def process_shard_map(self, primitive: core.Primitive, fun: Callable[..., Any],
                        args: Sequence[Any], **params: Any) -> Any:
    tangents = list(map(self.is_tangent, args))

    def body(*shards: Any) -> Any:
      out, specs = _run(fun, tangents, shards, self.marks).unpack_aux()
      return out.with_aux(tuple(map(self.is_tangent, out))).with_aux(specs)

    out, results = self._bind(primitive, args, params, (body,)).unpack_aux()
    return out.map2(results, lambda x, is_tangent: self.mark(x) if is_tangent else x)

  def _bind(self, primitive: core.Primitive, args: Sequence[Any], params: dict[str, Any],
            subfuns: tuple[Any, ...]) -> Any:
    return primitive.bind_with_trace(self.parent, tuple(args), [core.typeof(x) for x in args],
                                     dict(params, subfuns=subfuns))

  def _custom_call(self, primitive: core.Primitive, args: Sequence[Any], params: dict[str, Any],
                   subfuns: tuple[Any, ...]) -> Any:
    has_tangent = any(map(self.is_tangent, args))
    out = self._bind(primitive, args, params, subfuns)
    return [self.mark(x) for x in out] if has_tangent else out

  def _entering(self, fun: lu.WrappedFun, tangents: Sequence[bool]) -> lu.WrappedFun:
    if not any(tangents):
      return fun
    marks = self.marks  # A rule may be kept in a jaxpr, and must not keep the trace.
    return lu.wrap_init(lambda *args: _run(fun.call_wrapped, tangents, args, marks),
                        debug_info=fun.debug_info)


def _run(fun: Callable[..., Any], tangents: Sequence[bool], args: Sequence[Any],
         marks: Marks) -> Any:
  with tracking(marks=marks) as trace:
    for x, is_tangent in zip(args, tangents):
      if is_tangent:
        trace.mark(x)
    return fun(*args)


@contextlib.contextmanager
def tracking(parent: core.Trace | None = None,
             marks: Marks | None = None) -> Iterator[TangentTrace]:
  """Runs its block under a new trace, on top of `parent` or else the current one."""
  with core.take_current_trace() as current:
    trace = TangentTrace(parent or current, marks)
    token = innermost.set(trace)
    try:
      with core.set_current_trace(trace):
        yield trace
    finally:
      innermost.reset(token)
