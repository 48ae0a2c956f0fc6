"""Runs a function as it would run anyway, and keeps which operation made each array.

Arrays are known by identity and are not boxed in tracers, so Python can branch on them.
A jit or a loop is one operation, which runs compiled.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import api, array, config, core, dtypes, literals, pjit, source_info_util, xla_bridge
from jax._src import linear_util as lu
from jax._src.fork.base import structure
from jax._src.fork.explain import graph, notes, repeated_calls, replayable
from jax._src.fork.explain.graph import Node, Value


class Recorder(core.Trace):
  is_recorder = True

  def __init__(self) -> None:
    super().__init__()
    self.requires_low = False
    # Flax lets an object be mutated only under the trace that made it. This counts as none.
    self._weakref = core.eval_trace._weakref
    self.used_x64 = config.enable_x64.value
    # Holding each array or Ref keeps its id from being reused.
    self._older = {id(x): x for backend in xla_bridge.backends().values()
                   for x in backend.live_arrays()}
    self._values: dict[int, tuple[Any, Value]] = {}
    self._numpy_arguments: dict[tuple[int, ...], list[Value]] = {}  # By shape.
    self.nodes: list[Node] = []
    self.failures: list[tuple[Node, Exception]] = []

  def forget(self) -> None:
    """A traceback may keep the recorder alive, and must not keep the arrays."""
    for held in (self._older, self._values, self._numpy_arguments, self.nodes, self.failures):
      held.clear()

  def name(self, x: Any, path: str) -> Value:
    """Makes `x` known as an argument."""
    if id(x) in self._values:
      return self._values[id(x)][1]
    self.remember(x, value := Value(_contents(x)))
    value.argument = path
    if isinstance(x, np.ndarray) and x.ndim and x.dtype.kind in "biufc":
      self._numpy_arguments.setdefault(x.shape, []).append(value)
    return value

  def _argument_behind(self, x: np.ndarray) -> str | None:
    """JAX converts a NumPy array before any trace sees it, so it is known by its contents."""
    with np.errstate(all="ignore"):
      return next((value.argument for value in self._numpy_arguments.get(x.shape, ())
                   if dtypes.canonicalize_dtype(value.known.dtype) == x.dtype
                   and value.known.astype(x.dtype).tobytes() == x.tobytes()), None)

  def remember(self, x: Any, value: Value) -> None:
    self._values[id(x)] = x, value

  def value_of(self, x: Any) -> Value:
    if id(x) not in self._values:
      self.remember(x, value := Value(_contents(x)))
      value.is_unrecorded = isinstance(x, array.ArrayImpl) and id(x) not in self._older
      if isinstance(x, (np.ndarray, literals.TypedNdArray)):
        value.argument = self._argument_behind(np.asarray(x))
    return self._values[id(x)][1]

  def stage_value(self, val: Any) -> Any:
    return val if isinstance(val, core.Array) else self.process_primitive(core.stage_p, [val], {})

  def process_primitive(self, primitive: core.Primitive, args: Sequence[Any],
                        params: dict[str, Any], /) -> Any:
    args = list(map(_uncached, args))
    avals = [core.typeof(x) for x in args]
    if primitive.is_high(*avals, **params):
      return self._call(functools.partial(primitive.to_lojax, **params), *args)
    if primitive is pjit.jit_p:
      jaxpr, = structure.jaxprs_in(params)
      if not replayable.needs_no_effects(jaxpr):  # Its insides can be seen now or never.
        return self._call(core.jaxpr_as_fun(jaxpr), *args)
      params = params | dict(donated_invars=(False,) * len(args))

    self.used_x64 |= config.enable_x64.value
    inputs, source = list(map(self.value_of, args)), source_info_util.current()
    is_ref = [isinstance(x, core.Ref) for x in args]
    node = Node(primitive, replayable.without_shardings(params), inputs, source,
                core.JaxprEqnContext(), self.value_of)
    if replayable.must_be_opened(primitive, params) or any(is_ref):
      node.open = functools.cache(functools.partial(_open, node, params, is_ref))
    try:
      with notes.taking(False):  # So that compiled code is shared with ordinary calls.
        out = primitive.bind_with_trace(core.eval_trace, args, avals, params)
    except Exception as error:
      self.failures.append((node, error))
      raise
    results = list(out) if primitive.multiple_results else [out]
    if primitive.ref_primitive and len(args) == len(results) == 1:  # new_ref or freeze.
      self.remember(results[0], inputs[0])
      return out

    if not primitive.ref_primitive:
      results += [x for x, ref in zip(args, is_ref) if ref]
    self.nodes.append(node)
    node.outputs = [Value(_contents(x), node=node, position=i) for i, x in enumerate(results)]
    for x, value in zip(results, node.outputs):
      if isinstance(x, core.Ref) or id(x) not in self._values:  # Else an operand was passed on.
        self.remember(x, value)
    return out

  def process_custom_jvp_call(self, primitive: core.Primitive, fun: lu.WrappedFun,
                              jvp: lu.WrappedFun, args: Sequence[Any], /, **_: Any) -> Any:
    return self._call(fun.call_wrapped, *args)

  def process_custom_vjp_call(self, primitive: core.Primitive, fun: lu.WrappedFun,
                              fwd: lu.WrappedFun, bwd: lu.WrappedFun, args: Sequence[Any], /,
                              **_: Any) -> Any:
    return self._call(fun.call_wrapped, *args)

  def _call(self, fun: Callable[..., Any], *args: Any) -> Any:
    with core.set_current_trace(self):
      return notes.call(fun, *args)

  def process_shard_map(self, primitive: core.Primitive, fun: Callable[..., Any],
                        args: Sequence[Any], **params: Any) -> Any:
    trees = []

    def mapped(*args: Any) -> list[Any]:
      trees.append(primitive.bind(*args, subfuns=(fun,), **params))
      return list(trees[0])

    with core.set_current_trace(self), api.disable_jit(False):
      leaves = api.jit(mapped)(*args)
    return trees[0].update(leaves)


def _uncached(x: Any) -> Any:
  """JAX reuses its conversion of a NumPy array while that lives, even if the array changes."""
  if isinstance(x, literals.TypedNdArray):
    return literals.TypedNdArray(np.asarray(x), x.aval)
  return x


def _contents(x: Any) -> Any:
  if not isinstance(x, core.Ref):
    return x
  with core.eval_context():
    return x[...]


def _open(node: Node, params: dict[str, Any], is_ref: Sequence[bool]) -> list[Value]:
  avals = [core.typeof(v.array) for v in node.inputs]
  with node.context.manager:
    jaxpr = replayable.of_operation(node.primitive, params, avals, is_ref)
  stack = node.inside(notes.Repetition(repeated_calls.History(node, jaxpr)))
  return graph.build(jaxpr, node.inputs, stack, node.constant)
