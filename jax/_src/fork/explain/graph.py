"""Values and the operations that made them. A value is computed when it is first needed."""

from __future__ import annotations

import contextlib
import contextvars
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import api, array, callback, core, dtypes, mesh, source_info_util, util
from jax._src.fork.base import jaxprs, structure
from jax._src.fork.explain import notes, operations
from jax._src.random import core as random
from jax._src.source_info_util import NameStack, SourceInfo

Index = tuple[int, ...]


class Kind(enum.Enum):
  """What a walk follows."""
  NAN = enum.auto()
  INFINITY = enum.auto()
  ZERO = enum.auto()

  def holds(self, x: Any, xp: Any = np) -> Any:
    """A mask of the shape of `x`. `xp` is NumPy or jax.numpy."""
    if not is_inexact(x):
      return xp.zeros(np.shape(x), bool)
    with np.errstate(invalid="ignore"):
      if self is Kind.ZERO:  # XLA flushes subnormal numbers, but computes float16 as float32.
        return x == 0 if x.dtype == np.float16 else abs(x) < dtypes.finfo(x.dtype).tiny
      return xp.isnan(x) if self is Kind.NAN else xp.isinf(x)


def is_inexact(x: Any) -> bool:
  return hasattr(x, "dtype") and dtypes.issubdtype(x.dtype, np.inexact)


class Value:
  """A result of `node`, or what `link` leads to, or else an argument or a constant."""

  def __init__(self, array: Any = None, *, node: Node | None = None, position: int = 0,
               link: Callable[[Index, Kind | None], Element] | None = None,
               depth: int = 0):
    self.known, self.node, self.position, self.link = array, node, position, link
    self.argument: str | None = None  # Its name, if it is one.
    self.is_state = False  # Whether it is an argument that the call has replaced.
    self.is_unrecorded = False  # Whether it was made during the call, but by no known operation.
    # The longest chain of backward operations behind it. Of two factors, the deeper is
    # the cotangent.
    self.depth = node.depth if node else depth

  @functools.cached_property
  def array(self) -> Any:
    """The value, on the default device."""
    if self.known is None and self.node:
      _compute(self.node)
    x = self.known
    if isinstance(x, array.ArrayImpl) and x.is_deleted():
      raise Deleted(self.argument)
    if not isinstance(x, core.Array) or (not x.committed and core.typeof(x).sharding.mesh.empty):
      return x
    if dtypes.issubdtype(x.dtype, dtypes.prng_key):
      return random.wrap_key_data(_through_host(random.key_data(x)), impl=random.key_impl(x))
    return _through_host(x)

  @functools.cached_property
  def host(self) -> Any:
    """The value as a NumPy array, unless NumPy has no such dtype."""
    aval = core.typeof(self.array)
    if not isinstance(aval, core.ShapedArray) or dtypes.issubdtype(aval.dtype, dtypes.extended):
      return self.array
    return np.asarray(self.array, aval.dtype)


def _through_host(x: Any) -> Any:
  """device_put alone would keep the mesh in the type."""
  return api.device_put(np.asarray(x))


class Element(NamedTuple):
  value: Value
  at: Index

  @property
  def item(self) -> Any:
    return self.value.host[self.at]

  def has(self, kind: Kind) -> bool:
    return is_inexact(self.value.host) and bool(kind.holds(self.item))


def element_at(value: Value, flat_index: Any) -> Element:
  return Element(value, tuple(map(int, np.unravel_index(flat_index, value.host.shape))))


class Deleted(Exception):
  """The function has deleted a value, or donated it to a call that was not recorded."""

  def __init__(self, argument: str | None):
    self.argument = argument


class Raised(Exception):
  """`node` raised when it was computed."""

  def __init__(self, node: Node):
    self.node = node


_nodes = contextvars.ContextVar[list["Node"]]("explain_nan_nodes")


@contextlib.contextmanager
def temporary() -> Iterator[None]:
  """Takes apart the nodes made inside, whose cycles would keep arrays until a collection.

  While its 32-bit copy of a NumPy array lives, JAX reads that, and misses any change.
  """
  token = _nodes.set([])
  try:
    yield
  finally:
    for node in _nodes.get():
      vars(node).clear()
    _nodes.reset(token)


class Node:
  """One application of a primitive."""

  def __init__(self, primitive: core.Primitive, params: dict[str, Any], inputs: Sequence[Value],
               source: SourceInfo, context: core.JaxprEqnContext,
               constant: Callable[[Any], Value]):
    self.primitive, self.params, self.inputs = primitive, params, inputs
    self.source, self.context, self.constant = source, context, constant
    self.shape = structure.of(primitive, params)
    self.outputs: list[Value] = []
    # For a recorded call, gives the same outputs as a graph of replayable operations.
    self.open: Callable[[], Sequence[Value]] | None = None
    self.backward = _is_backward(source.name_stack)
    self.depth = 1 + max((v.depth for v in inputs), default=0) if self.backward else 0
    _nodes.get().append(self)

  def bind(self, *operands: Any, **changes: Any) -> list[Any]:
    with self.context.manager, without_mesh():
      if not operations.is_of_jax(self.primitive):  # Its code may expect `x.at`.
        operands = tuple(x if isinstance(x, core.Array) else api.device_put(x) for x in operands)
      return jaxprs.bind(self.primitive, self.params, *operands, **changes)

  def inside(self, *more: notes.Note) -> NameStack:
    """The name stack that the equations of a jaxpr which it calls are relative to."""
    added: tuple[Any, ...] = (notes.Caller(self.source.traceback), *more)
    return self.source.name_stack + NameStack(added)


def _is_backward(stack: NameStack) -> bool:
  backward = False
  for entry in stack.stack:
    if isinstance(entry, source_info_util.Transform) and entry.name == "transpose":
      backward = True
    elif entry.name == "rematted_computation":
      backward = False
  return backward


@contextlib.contextmanager
def without_mesh() -> Iterator[None]:
  previous = mesh.abstract_mesh_context_manager.swap_local(mesh.empty_abstract_mesh)
  devices = mesh.device_context.swap_local(mesh.empty_concrete_mesh)
  try:
    yield
  finally:
    mesh.abstract_mesh_context_manager.set_local(previous)
    mesh.device_context.set_local(devices)


def _compute(node: Node) -> None:
  pending = [node]  # A graph can be deeper than Python's stack.
  while pending:
    top = pending[-1]
    if missing := [v.node for v in top.inputs if v.known is None and v.node]:
      pending += missing
      continue
    pending.pop()
    if top.outputs[0].known is None:
      for value, result in zip(top.outputs, _results(top)):
        value.known = result


def _results(node: Node) -> list[Any]:
  operands = [v.array for v in node.inputs]
  if not may_raise(node.primitive, node.params):
    return node.bind(*operands)
  try:
    return api.block_until_ready(node.bind(*operands))
  except Exception as error:
    raise Raised(node) from error


def may_raise(primitive: core.Primitive, params: dict[str, Any]) -> bool:
  """As Equinox's error_if may. A library's own primitive may be lowered to one."""
  return primitive is callback.pure_callback_p or not operations.is_of_jax(primitive) or any(
      map(_may_raise, structure.jaxprs_in(params)))


@util.weakref_lru_cache
def _may_raise(jaxpr: core.Jaxpr) -> bool:
  return any(may_raise(eqn.primitive, eqn.params) for eqn in jaxpr.eqns)


def build(jaxpr: core.Jaxpr, inputs: Sequence[Value], stack: NameStack,
          constant: Callable[[Any], Value]) -> list[Value]:
  """The outputs of a replayable jaxpr. `constant` finds the values that it closes over."""
  def step(eqn: core.JaxprEqn, operands: list[Value]) -> list[Value]:
    source = eqn.source_info.replace(name_stack=stack + eqn.source_info.name_stack)
    node = Node(eqn.primitive, eqn.params, operands, source, eqn.ctx, constant)
    node.outputs = [Value(node=node, position=i) for i in range(len(eqn.outvars))]
    return node.outputs

  return jaxprs.evaluate(jaxpr, inputs, step, lift=Value, consts=list(map(constant, jaxpr.consts)))
