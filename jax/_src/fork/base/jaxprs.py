"""Evaluates, searches and traces jaxprs. An interpreter is `evaluate` and one function:

  def step(eqn, operands):
    with jaxprs.context(eqn):
      return jaxprs.bind(eqn.primitive, eqn.params, *operands)

  jaxprs.evaluate(jaxpr, args, step)
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax._src import core, source_info_util
from jax._src import flattree as ft
from jax._src.fork.base import releases, structure

Step = Callable[[core.JaxprEqn, list[Any]], Sequence[Any]]


def evaluate(jaxpr: core.Jaxpr, args: Sequence[Any], step: Step, *,
             lift: Callable[[Any], Any] = lambda x: x, consts: Sequence[Any] | None = None,
             release: bool = False) -> list[Any]:
  """The outputs of `jaxpr`, where `step(eqn, operands)` gives those of each equation.

  Args:
    lift: turns a literal or a constant into the kind of value that `step` works on.
    consts: values for the constants, if `lift` will not do.
    release: whether to drop each value after its last use, which matters for real arrays.
  """
  consts = list(map(lift, jaxpr.consts)) if consts is None else consts
  values = dict(zip(jaxpr.all_invars, [*consts, *args], strict=True))
  unneeded = releases.dead_variables(jaxpr) if release else [()] * len(jaxpr.eqns)

  def read(atoms: Sequence[core.Atom]) -> list[Any]:
    return [lift(x.val) if isinstance(x, core.Literal) else values[x] for x in atoms]

  for eqn, dead in zip(jaxpr.eqns, unneeded):
    values.update(zip(eqn.outvars, step(eqn, read(eqn.invars)), strict=True))
    for variable in dead:
      del values[variable]
  return read(jaxpr.outvars)


@contextlib.contextmanager
def context(eqn: core.JaxprEqn) -> Iterator[None]:
  """What is bound inside gets the line, the name scopes and the settings of `eqn`."""
  scopes = source_info_util.current_name_stack() + eqn.source_info.name_stack
  with source_info_util.user_context(eqn.source_info.traceback, name_stack=scopes), eqn.ctx.manager:
    yield


def bind(primitive: core.Primitive, params: structure.Params, /, *operands: Any,
         **changes: Any) -> list[Any]:
  """Applies a primitive with an equation's `params`. Even a single result comes in a list."""
  out = primitive.bind(*operands, **primitive.get_bind_params({**params, **changes}))
  return list(out) if primitive.multiple_results else [out]


def equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
  """The equations at every depth. A jaxpr that is called twice is visited once."""
  pending, seen = [jaxpr], {jaxpr}
  while pending:
    for eqn in pending.pop().eqns:
      yield eqn
      for inner in structure.jaxprs_in(eqn.params):
        if inner not in seen:
          seen.add(inner)
          pending.append(inner)


def trace_like(jaxpr: core.Jaxpr, f: Callable[..., Any],
               avals: Sequence[Any] | None = None) -> core.Jaxpr:
  """Traces `f` under the name of `jaxpr`, and by default on its input types."""
  from jax._src.interpreters import partial_eval as pe  # Not importable yet when `evaluate` is.

  types = ft.flatten_args(*(jaxpr.in_avals if avals is None else avals))
  return pe.trace_to_jaxpr_nocache(f, types, jaxpr.debug_info.with_unknown_names())[0]
