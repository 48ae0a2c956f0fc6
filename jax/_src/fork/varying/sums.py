"""Finds the collectives in a jaxpr, and tells those that were written from a gradient's sums.

  jax.grad(lambda w: (w * varying_x).sum())(w)  # has a psum that no one wrote: a cotangent sum
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import core, source_info_util, tree_util
from jax._src import flattree as ft
from jax._src.fork.base import jaxprs, structure, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.base.vma import Axes
from jax._src.fork.varying import doubt
from jax._src.interpreters import batching
from jax._src.interpreters import partial_eval as pe


def summed(ct: Any, axes: Axes) -> Any:
  from jax._src.lax import parallel  # Not importable yet when derivatives are defined.

  return vma.as_cotangent_sum(parallel.psum)(ct, vma.ordered(axes)) if axes else ct


def is_cotangent_sum(eqn: core.JaxprEqn) -> bool:
  return eqn.primitive is doubt.doubt_p or (
      eqn.primitive.name == "psum_invariant"
      and source_info_util.Scope(vma.COTANGENT_SUM) in eqn.source_info.name_stack.stack)


def written_collectives(*bodies: core.Jaxpr) -> Axes:
  """The axes of collectives that the program itself asks for.

  Devices along such an axis must all take the same branch, or they would hang.
  """
  return _collective_axes(bodies, lambda eqn: not is_cotangent_sum(eqn))


def holds_written_collective(eqn: core.JaxprEqn) -> bool:
  if inner := structure.jaxprs_in(eqn.params):
    return bool(written_collectives(*inner))
  return bool(vma.named_in(eqn.effects)) and not is_cotangent_sum(eqn)


def watched(rule: Function, args: Sequence[Any]) -> tuple[Any, bool, bool]:
  """The rule's answer, and whether it may hold a written collective, and any collective.

  Knowing that it does not spares a second trace.
  """
  trace = core.trace_ctx.trace
  while isinstance(trace, batching.BatchTrace):
    trace = trace.parent_trace
  if not isinstance(trace, pe.DynamicJaxprTrace):
    return rule(*args), True, True
  start = len(trace.frame.tracing_eqns)
  answer = rule(*args)
  # Only an equation without effects is held by a weak reference.
  staged: list[Any] = [eqn for eqn in trace.frame.tracing_eqns[start:]
                       if vma.named_in(getattr(eqn, "effects", core.no_effects))]
  return answer, any(map(holds_written_collective, staged)), bool(staged)


def written_by(rule: Callable[[], Any]) -> Axes:
  """The axes of the written collectives in a trace of `rule`."""
  arrays = lambda: [x for x in tree_util.tree_leaves(rule()) if isinstance(x, core.Tracer)]
  debug = core.DebugInfo("transpose rule", "<unknown>", None, None)
  return written_collectives(pe.trace_to_jaxpr_nocache(arrays, ft.flatten_args(), debug)[0])


def holds_cotangent_sum(eqn: core.JaxprEqn) -> bool:
  return is_cotangent_sum(eqn) or bool(cotangent_sums(*structure.jaxprs_in(eqn.params)))


def cotangent_sums(*bodies: core.Jaxpr) -> Axes:
  return _collective_axes(bodies, is_cotangent_sum)


def implicit_sums(jaxpr: core.Jaxpr) -> Axes:
  """The axes along which devices meet only because a gradient is summed."""
  return cotangent_sums(jaxpr) - written_collectives(jaxpr)


def _collective_axes(bodies: Sequence[core.Jaxpr],
                     counts: Callable[[core.JaxprEqn], bool]) -> Axes:
  return vma.union(vma.named_in(eqn.effects) for body in bodies for eqn in _collectives(body)
                   if counts(eqn))


def collectives_of(eqn: core.JaxprEqn) -> Axes:
  """The axes along which the equation needs other devices."""
  if inner := structure.jaxprs_in(eqn.params):
    return _collective_axes(inner, lambda _: True)
  return vma.NO_AXES if eqn.primitive.name == "axis_index" else vma.named_in(eqn.effects)


def _collectives(jaxpr: core.Jaxpr) -> list[core.JaxprEqn]:
  return [eqn for eqn in (jaxprs.equations(jaxpr) if vma.named_in(jaxpr.effects) else ())
          if eqn.effects and not structure.jaxprs_in(eqn.params) and collectives_of(eqn)]


@dataclasses.dataclass(frozen=True)
class _AmongSome(vma.Tag):
  axes: Axes


def among_some(axes: Axes) -> contextlib.AbstractContextManager[Any]:
  """A context whose equations, and their derivatives, only some devices along `axes` may run."""
  return vma.tagged(_AmongSome("divergent", axes)) if axes else contextlib.nullcontext()


def _tags(eqn: core.JaxprEqn) -> list[_AmongSome]:
  stack: tuple[Any, ...] = eqn.source_info.name_stack.stack
  return [tag for tag in stack if isinstance(tag, _AmongSome)]


def collective_among_some(axes: Axes, *bodies: core.Jaxpr) -> tuple[core.JaxprEqn, Axes] | None:
  """The first collective that was made `among_some` of `axes`, and the axes of all such."""
  marked = vma.union(
      vma.named_in(eqn.effects) & tag.axes for body in bodies if axes & vma.named_in(body.effects)
      for eqn in jaxprs.equations(body) for tag in _tags(eqn))
  found = [eqn for body in bodies if axes & marked for eqn in _collectives(body)
           # A group needs only its own devices, which may well part from the others.
           if axes & marked & vma.named_in(eqn.effects) and not eqn.params.get("axis_index_groups")]
  if not found:
    return None
  return found[0], axes & marked & vma.union(vma.named_in(eqn.effects) for eqn in found)
