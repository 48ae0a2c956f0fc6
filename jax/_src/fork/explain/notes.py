"""Facts that transformations forget, kept in the name stack while a function is recorded.

The name stack is the one part of an equation that survives inlining, batching and
transposition. Notes print as nothing.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import Any

from jax._src import config, core, source_info_util
from jax._src import linear_util as lu
from jax._src.fork.base import hooks, structure
from jax._src.fork.base.hooks import Function
from jax._src.lib import _jax

# In the trace context, so that no jaxpr is reused that was traced without notes.
taking = config.State[bool]("explain_nan_notes", False, "Internal to jax.debug.explain_nan.",
                            include_in_jit_key=True, include_in_trace_context=True)

JVP_RULE, FORWARD_RULE, BACKWARD_RULE = (
    "custom_jvp rule", "custom_vjp forward rule", "custom_vjp backward rule")


class Note:
  name = ""

  def wrap(self, stack: list[str]) -> None:
    pass


@dataclasses.dataclass(eq=False)
class Caller(Note):
  """What follows in the stack was called from `traceback`."""
  traceback: Any
  rule: str | None = None


@dataclasses.dataclass(eq=False)
class Made(Note):
  """What follows is computed by `function`, of an object that was made at `traceback`."""
  traceback: Any
  function: str


@dataclasses.dataclass(eq=False)
class Derivative(Note):
  of: core.Primitive


@dataclasses.dataclass(eq=False)
class Lanes(Note):
  """The mapped axis of an operation's operands and results, by shape. None is ambiguous."""
  axis_name: Hashable
  axes: dict[tuple[int, ...], int | None] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(eq=False)
class Devices(Note):
  """Lanes of these names are the devices of a shard_map."""
  axis_names: tuple[Hashable, ...]


@dataclasses.dataclass(eq=False)
class Iteration(Note):
  loop: str
  step: int
  history: Any = None  # For `growth`: the loop's carry at the steps up to this one.


@dataclasses.dataclass(eq=False)
class Repetition(Note):
  """What follows is in a call that may have been one of many."""
  history: Any


@dataclasses.dataclass(eq=False)
class Module(Note):
  """What follows is computed by a module of this name, which opens no name scope itself."""
  name: str


def noting(note: Any) -> Any:
  return source_info_util.set_name_stack(
      source_info_util.current_name_stack() + source_info_util.NameStack((note,)))


def call(fun: Function, *args: Any, rule: str | None = None) -> Any:
  """Gives the operations of `fun` their own lines, and the current line as their caller.

  JAX stamps all that a rule does with the traceback of the call that it belongs to.
  """
  state, caller = source_info_util._source_info_context, source_info_util.current()
  with noting(Caller(caller.traceback, rule)), _jax.TracebackScope():
    state.context = source_info_util.SourceInfo(None, state.context.name_stack)
    return fun(*args)  # `noting` restores the whole context.


@lu.transformation2
def _as_rule(fun: Function, rule: str, *args: Any) -> Any:
  return call(fun, *args, rule=rule)


def _in_flattened(rule: str, stock: Function) -> Function:
  @functools.wraps(stock)
  def flatten(fun: lu.WrappedFun, *args: Any) -> Any:
    return stock(_as_rule(fun, rule) if taking.value else fun, *args)
  return flatten

in_custom_jvp_rules = functools.partial(_in_flattened, JVP_RULE)
in_forward_rules = functools.partial(_in_flattened, FORWARD_RULE)


def _in(rule: str, stock: Function) -> Function:
  def run(*args: Any, **kwargs: Any) -> Any:
    return call(functools.partial(stock, **kwargs), *args, rule=rule)
  return hooks.Switch(lambda: taking.value, run, stock)

in_backward_rules = functools.partial(_in, BACKWARD_RULE)
in_hijax_jvp_rules = functools.partial(_in, JVP_RULE)
in_hijax_forward_rules = functools.partial(_in, FORWARD_RULE)


def in_derivative_rules(stock: Function) -> Function:
  @functools.wraps(stock)
  def process_primitive(self: Any, primitive: core.Primitive, tracers: Sequence[Any],
                        params: dict[str, Any], /) -> Any:
    if (not taking.value or structure.is_transformed_inside(params)
        or not _any_traced(self, tracers)):
      return stock(self, primitive, tracers, params)
    from jax._src.fork.explain import operations  # Not importable yet when traces are defined.

    with noting(Derivative(primitive)):
      out = stock(self, primitive, tracers, params)
    if primitive in operations.PRODUCTS | operations.CHOOSERS and _any_traced(self, [out]):
      # The rule binds one primitive for value and tangent. Only the tangent keeps the note.
      with core.set_current_trace(self.parent_trace):
        out.primal = primitive.bind(*(self.to_primal_tangent_pair(x)[0] for x in tracers),
                                    **params)
    return out
  return process_primitive


def _any_traced(trace: Any, values: Sequence[Any]) -> bool:
  return any(trace.to_primal_tangent_pair(x)[0] is not x for x in values)


def in_batching_rules(stock: Function) -> Function:
  @functools.wraps(stock)
  def process_primitive(self: Any, primitive: core.Primitive, tracers: Sequence[Any],
                        params: dict[str, Any], /) -> Any:
    if not taking.value or structure.is_transformed_inside(params):
      return stock(self, primitive, tracers, params)
    with noting(lanes := Lanes(self.axis_data.name)):
      out = stock(self, primitive, tracers, params)
    for x in (*tracers, *(out if primitive.multiple_results else [out])):
      value, axis = self.to_batch_info(x)
      if isinstance(axis, int) and isinstance(aval := core.typeof(value), core.ShapedArray):
        lanes.axes[aval.shape] = axis if lanes.axes.get(aval.shape, axis) == axis else None
    return out
  return process_primitive


def while_recording(stock: Function) -> Function:
  """For what JAX allows only outside all traces. The recorder runs operations at once."""
  @functools.wraps(stock)
  def run(*args: Any, **kwargs: Any) -> Any:
    if not getattr(core.trace_ctx.trace, "is_recorder", False):
      return stock(*args, **kwargs)
    with core.set_current_trace(core.eval_trace):
      return stock(*args, **kwargs)
  return run
