"""Evaluates a jaxpr on values that vary over more axes than it was traced with.

Casts that have become redundant go, and new ones are put in. This spares a second
trace of the Python function, and it reaches values that the function closed over.

`local` names the axes along which only some devices run the jaxpr. No collective
may be made over them, so a gradient taken inside stays on its device.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from jax._src import api_util, core, dtypes, source_info_util, tree_util
from jax._src import flattree as ft
from jax._src import linear_util as lu
from jax._src.fork.base import jaxprs, structure, vma
from jax._src.fork.base.vma import NO_AXES, Axes
from jax._src.fork.varying import analysis, erasure
from jax._src.interpreters import partial_eval as pe
from jax._src.util import weakref_lru_cache

# The axes that a custom_vjp's inputs gained after it was called, while its bwd runs.
bwd_gained_axes = contextvars.ContextVar[Axes]("bwd_gained_axes", default=NO_AXES)


def evaluate(jaxpr: core.Jaxpr, args: Sequence[Any], local: Axes = NO_AXES) -> list[Any]:
  trace, outer_stack = core.trace_ctx.trace, source_info_util.current_name_stack()
  staging = isinstance(trace, pe.DynamicJaxprTrace) and not jaxpr.is_high

  def step(eqn: core.JaxprEqn, operands: list[Any]) -> list[Any]:
    gained = NO_AXES
    for x, var in zip(operands, eqn.invars):
      if isinstance(x, core.Tracer) and x.aval is not var.aval:
        gained |= _gained(x, var)
    if staging and not gained and not eqn.effects:
      return _copy(trace, eqn, operands, outer_stack)
    with jaxprs.context(eqn):
      if gained or local & vma.named_in(eqn.effects):
        return _RULES.get(eqn.primitive.name, _default_rule)(eqn, operands, gained, local)
      return _bind(eqn, operands)

  return jaxprs.evaluate(jaxpr, args, step)


def retyped(jaxpr: core.Jaxpr, inputs: Iterable[Axes], outputs: Iterable[Axes],
            local: Axes = NO_AXES) -> core.Jaxpr:
  """`jaxpr`, with inputs and outputs that vary at least over the given axes."""
  return _retyped(jaxpr, tuple(inputs), tuple(outputs), local)


@weakref_lru_cache
def _retyped(jaxpr: core.Jaxpr, inputs: tuple[Axes, ...], outputs: tuple[Axes, ...],
             local: Axes) -> core.Jaxpr:
  def run(*args: Any) -> list[Any]:
    return list(map(vma.vary, evaluate(jaxpr, args, local), outputs))

  return jaxprs.trace_like(jaxpr, run, list(map(vma.vary_type, jaxpr.in_avals, inputs)))


def call(f: Callable[..., Any], avals: Any, *args: Any, local: Axes = NO_AXES) -> Any:
  """Calls `f`, which needs arguments of types `avals`, on more varying ones."""
  debug = api_util.debug_info("shard_map", f, args, {})
  jaxpr, outputs = pe.trace_to_jaxpr_nocache(f, ft.flatten((tuple(avals), {})), debug)
  return outputs.update(evaluate(jaxpr, tree_util.tree_leaves(args), local)).unflatten()


def summed_axes(x: Any, axes: Axes) -> Axes:
  """Those of `axes` over which the cotangent of `x` would need a psum."""
  aval = core.typeof(x)
  if isinstance(aval, core.ShapedArray) and dtypes.issubdtype(aval.dtype, np.inexact):
    return axes - aval.mat.vur
  return NO_AXES


def hoist(x: Any, axes: Axes) -> Any:
  """Casts `x` ahead of a branch, so that its cotangent is summed after the branch."""
  return vma.vary(x, summed_axes(x, axes))


def _gained(x: Any, var: core.Atom) -> Axes:
  return vma.of(x) - vma.of_type(var.aval)


def _axes(values: Iterable[Any]) -> list[Axes]:
  return list(map(vma.of, values))


def _copy(trace: Any, eqn: core.JaxprEqn, operands: Sequence[Any],
          outer_stack: source_info_util.NameStack) -> list[Any]:
  """Stages an equation whose types stay, at a fraction of the cost of binding it."""
  source = eqn.source_info
  if outer_stack.stack:
    source = source.replace(name_stack=outer_stack + source.name_stack)
  tracers = [x if isinstance(x, core.Tracer) and x._trace is trace
             else trace.to_jaxpr_tracer(dtypes.canonicalize_value(x), source) for x in operands]
  return trace.emit_eqn(tracers, [var.aval for var in eqn.outvars], eqn.primitive, eqn.params,
                        eqn.effects, source, eqn.ctx)


def _bind(eqn: core.JaxprEqn, operands: Sequence[Any], **changes: Any) -> list[Any]:
  return jaxprs.bind(eqn.primitive, eqn.params, *operands, **changes)


# A rule takes the equation, its operands, the axes that they gained, and `local`.


def _default_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes,
                  local: Axes) -> list[Any]:
  shape = structure.of(eqn.primitive, eqn.params)
  if analysis.has_fixed_types(eqn, shape):
    return _erasing_rule(eqn, operands, gained, local)
  match shape:
    case structure.Call():
      jaxpr = retyped(shape.jaxpr, _axes(shape.inputs(operands)), [NO_AXES] * len(eqn.outvars),
                      local)
      return _bind(eqn, operands, **shape.with_jaxprs(jaxpr))
    case structure.Branches():
      return _branch(eqn, shape, operands, local)
    case structure.Loop():
      return _loop(eqn, shape, operands, local)
  results = _bind(eqn, [vma.vary(x, gained) for x in operands])
  return [vma.vary(y, gained) for y in results]  # Callbacks do not pass axes on.


def _branch(eqn: core.JaxprEqn, shape: structure.Branches, operands: list[Any],
            local: Axes) -> list[Any]:
  index, *operands = operands
  predicate = _gained(index, eqn.invars[0])
  if predicate:
    local |= predicate - analysis.written_collectives(*shape.jaxprs)
  operands = [hoist(x, local) for x in operands]
  inputs = _axes(operands)
  outputs = [local | vma.union(each) for each
             in zip(*(analysis.output_axes(branch, inputs) for branch in shape.jaxprs))]
  changes = shape.with_jaxprs(*(retyped(branch, inputs, outputs, local) for branch in shape.jaxprs))
  return [vma.vary(y, predicate) for y in _bind(eqn, [index, *operands], **changes)]


def _loop(eqn: core.JaxprEqn, loop: structure.Loop, operands: list[Any], local: Axes) -> list[Any]:
  test_consts, consts, carry, xs = loop.split(operands)
  axes = analysis.carry_axes(loop.body, _axes(consts), [local | vma.of(x) for x in carry],
                             _axes(xs), loop.test, _axes(test_consts))
  carry, tests = list(map(vma.vary, carry, axes)), []
  if test := loop.test:
    predicate, = analysis.output_axes(test, _axes(test_consts) + axes)
    local |= predicate - vma.of_type(test.out_avals[0]) - analysis.written_collectives(*loop.jaxprs)
    tests = [retyped(test, _axes(test_consts) + axes, [NO_AXES], local)]
  outputs = axes + [NO_AXES] * (len(eqn.outvars) - len(carry))
  body = retyped(loop.body, _axes(consts + carry + xs), outputs, local)
  return _bind(eqn, test_consts + consts + carry + xs, **loop.with_jaxprs(body, *tests))


def _mixed_axes(eqn: core.JaxprEqn, gained: Axes) -> Axes:
  """The gained axes that the equation already had on some operand or result."""
  return gained & vma.union(vma.of_type(var.aval) for var in (*eqn.invars, *eqn.outvars))


def _erasing_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes,
                  local: Axes) -> list[Any]:
  # An axis that the equation never saw can be hidden from it. On a mixed axis it has
  # casts of its own, and so needs operands that are equal on all devices, as hoisted
  # ones are.
  mixed = _mixed_axes(eqn, gained)
  if mixed - local:
    raise TypeError(
        f"{eqn.primitive.name} was traced with an operand that is replicated over "
        f"{vma.ordered(mixed - local)}, but now gets one that varies. Apply "
        "jax.lax.pcast(..., to='varying') to the value that it is computed from.")
  hidden = gained - mixed
  operands = [erasure.retag(erasure.retag(vma.vary(x, hidden), hidden, "hide"),
                            _gained(x, var) & mixed, "share")
              for x, var in zip(operands, eqn.invars)]
  return [erasure.retag(y, hidden, "restore") for y in _bind(eqn, operands)]


def _pvary_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes, local: Axes) -> list[Any]:
  return [vma.vary(operands[0], frozenset(eqn.params["axes"]))]


def _preduced_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes,
                   local: Axes) -> list[Any]:
  # It needs a replicated operand, and a hoisted one is equal on all devices.
  return _bind(eqn, [erasure.retag(operands[0], local & gained & set(eqn.params["axes"]), "share")])


def _psum_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes, local: Axes) -> list[Any]:
  if not analysis.is_cotangent_sum(eqn):
    return _bind(eqn, operands)
  axes = tuple(axis for axis in eqn.params["axes"] if axis not in local)
  return _bind(eqn, operands, axes=axes) if axes else operands


def uniformly(jaxpr: core.Jaxpr, axes: Axes, local: Axes = NO_AXES) -> core.Jaxpr:
  """`jaxpr`, with `axes` added to all of its inputs and outputs."""
  return retyped(jaxpr, [axes] * len(jaxpr.invars), [axes] * len(jaxpr.outvars), local)


def _uniform_thunk(thunk: lu.WrappedFun, axes: Axes, local: Axes) -> lu.WrappedFun:
  """Retypes a derivative rule, which is only traced when it is needed."""
  def trace(*zeros: bool) -> tuple[Any, ...]:
    jaxpr, consts, *rest = thunk.call_wrapped(*zeros)
    jaxpr = uniformly(jaxpr.with_consts(consts), axes, local)
    return jaxpr, jaxpr.consts, *rest
  return lu.wrap_init(trace, debug_info=thunk.debug_info)


def _bind_uniformly(eqn: core.JaxprEqn, operands: list[Any], axes: Axes, local: Axes,
                    **rules: lu.WrappedFun) -> list[Any]:
  call = structure.ROWS[eqn.primitive.name](eqn.params)
  return _bind(eqn, [vma.vary(x, axes) for x in operands],
               **call.with_jaxprs(uniformly(call.jaxprs[0], axes, local)), **rules)


def _custom_jvp_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes,
                     local: Axes) -> list[Any]:
  axes = gained | local
  return _bind_uniformly(eqn, operands, axes, local,
                         jvp_jaxpr_fun=_uniform_thunk(eqn.params["jvp_jaxpr_fun"], axes, local))


def _custom_vjp_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes,
                     local: Axes) -> list[Any]:
  # On a mixed axis the rule's cotangent would be summed right here, inside the branch.
  if not _mixed_axes(eqn, gained) or gained - local:
    return _erasing_rule(eqn, operands, gained, local)
  stock_bwd = eqn.params["bwd"]

  def bwd(*args: Any) -> Any:
    token = bwd_gained_axes.set(bwd_gained_axes.get() | gained)
    try:
      return stock_bwd.call_wrapped(*args)
    finally:
      bwd_gained_axes.reset(token)

  return _bind_uniformly(
      eqn, operands, gained, local, bwd=lu.wrap_init(bwd, debug_info=stock_bwd.debug_info),
      fwd_jaxpr_thunk=_uniform_thunk(eqn.params["fwd_jaxpr_thunk"], gained, local))


_RULES: dict[str, Callable[[core.JaxprEqn, list[Any], Axes, Axes], list[Any]]] = {
    "custom_jvp_call": _custom_jvp_rule,
    "custom_vjp_call": _custom_vjp_rule,
    "preduced": _preduced_rule,
    "psum_invariant": _psum_rule,
    "pvary": _pvary_rule,
    "reduced_vary_cast": _pvary_rule,
}
