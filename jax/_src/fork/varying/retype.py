"""Evaluates a jaxpr on values that vary over more axes than it was traced with.

Casts that have become redundant go, and new ones are put in. This spares a second
trace of the Python function, and it reaches values that the function closed over.

`local` names the axes along which only some devices run the jaxpr. No collective
may be made over them, so a gradient taken inside stays on its device.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jax._src import api_util, core, dtypes, mesh, source_info_util, tree_util
from jax._src import flattree as ft
from jax._src import linear_util as lu
from jax._src.fork.base import jaxprs, structure, vma
from jax._src.fork.base.vma import NO_AXES, Axes
from jax._src.fork.varying import analysis, classic_calls, doubt, erasure, sums
from jax._src.interpreters import partial_eval as pe
from jax._src.state import types
from jax._src.util import weakref_lru_cache

# While a custom_vjp's bwd runs, the axes along which a replay has made its inputs differ.
bwd_gained_axes = contextvars.ContextVar[Axes]("bwd_gained_axes", default=NO_AXES)

# Whether the values that gain an axis may differ along it, rather than having only been cast.
_replaying = contextvars.ContextVar[bool]("replaying", default=False)

Prepare = Callable[[core.JaxprEqn, list[Any]], list[Any]]


def replay(jaxpr: core.Jaxpr, args: Sequence[Any], local: Axes = NO_AXES,
           prepare: Prepare | None = None) -> list[Any]:
  """`evaluate`, in place of Python that cannot be traced again. `args` start with the consts."""
  jaxpr = pe.convert_constvars_jaxpr(jaxpr)
  with setting(_replaying, True):
    results = evaluate(jaxpr, args, local, prepare)
  return doubted(jaxpr, results, analysis.doubtful_sums(jaxpr, _axes(args)) - local)


def doubted(jaxpr: core.Jaxpr, results: list[Any], axes: Axes) -> list[Any]:
  """Marks the results of `jaxpr`, which has cotangent sums over `axes`."""
  if not axes:
    return results
  line = doubt.line_of(next(filter(sums.is_cotangent_sum, jaxprs.equations(jaxpr))))
  return [doubt.mark(y, axes, line, refuse=True) for y in results]


@contextlib.contextmanager
def setting[T](variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
  token = variable.set(value)
  try:
    yield
  finally:
    variable.reset(token)


def evaluate(jaxpr: core.Jaxpr, args: Sequence[Any], local: Axes = NO_AXES,
             prepare: Prepare | None = None) -> list[Any]:
  with sums.among_some(local):
    return _evaluate(jaxpr, args, local, prepare)


def _evaluate(jaxpr: core.Jaxpr, args: Sequence[Any], local: Axes,
              prepare: Prepare | None) -> list[Any]:
  trace, outer_stack = core.trace_ctx.trace, source_info_util.current_name_stack()
  staging = isinstance(trace, pe.DynamicJaxprTrace) and not jaxpr.is_high

  def step(eqn: core.JaxprEqn, operands: list[Any]) -> list[Any]:
    gained, lost = NO_AXES, False
    for x, var in zip(operands, eqn.invars):
      if not isinstance(x, core.Tracer) or x.aval is not var.aval:
        gained |= _gained(x, var)
        lost = lost or bool(prepare and vma.of_type(var.aval) - vma.of(x))
    if prepare and lost:
      with _context(eqn):
        operands = prepare(eqn, operands)
    if staging and not (gained or lost or eqn.effects):
      return _copy(trace, eqn, operands, outer_stack)
    with _context(eqn):
      if gained or local & vma.named_in(eqn.effects):
        return _RULES.get(eqn.primitive.name, _default_rule)(eqn, operands, gained, local)
      return _bind(eqn, operands)

  return jaxprs.evaluate(jaxpr, args, step)


@contextlib.contextmanager
def _context(eqn: core.JaxprEqn) -> Iterator[None]:
  """That of `eqn`, but with this body's mesh if the equation was traced outside the body."""
  here = mesh.get_abstract_mesh()
  with jaxprs.context(eqn):
    if mesh.get_abstract_mesh().manual_axes:
      yield
    else:
      with mesh.use_abstract_mesh(here):
        yield


def retyped(jaxpr: core.Jaxpr, inputs: Iterable[Axes], outputs: Iterable[Axes],
            local: Axes = NO_AXES) -> core.Jaxpr:
  """`jaxpr`, with inputs and outputs that vary at least over the given axes."""
  return _retyped(jaxpr, tuple(inputs), tuple(outputs), local, _replaying.get())


@weakref_lru_cache
def _retyped(jaxpr: core.Jaxpr, inputs: tuple[Axes, ...], outputs: tuple[Axes, ...],
             local: Axes, replaying: bool) -> core.Jaxpr:
  def run(*args: Any) -> list[Any]:
    with setting(_replaying, replaying):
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
    local |= predicate - sums.written_collectives(*shape.jaxprs)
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
    local |= predicate - vma.of_type(test.out_avals[0]) - sums.written_collectives(*loop.jaxprs)
    tests = [retyped(test, _axes(test_consts) + axes, [NO_AXES], local)]
  outputs = axes + [NO_AXES] * (len(eqn.outvars) - len(carry))
  body = retyped(loop.body, _axes(consts + carry + xs), outputs, local)
  return _bind(eqn, test_consts + consts + carry + xs, **loop.with_jaxprs(body, *tests))


def _mixed_axes(eqn: core.JaxprEqn, gained: Axes) -> Axes:
  """The gained axes that the equation already had on some operand or result, or a ref lacks."""
  if any(isinstance(var.aval, types.AbstractRef) and gained - vma.of_type(var.aval.inner_aval)
         for var in (*eqn.invars, *eqn.outvars)) and not structure.jaxprs_in(eqn.params):
    return gained
  return gained & vma.union(vma.of_type(var.aval) for var in (*eqn.invars, *eqn.outvars))


def _erasing_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes,
                  local: Axes) -> list[Any]:
  # An axis that the equation never saw can be hidden from it. On a mixed axis it has
  # casts of its own, and so needs operands that are equal on all devices, as hoisted
  # ones are.
  mixed = _mixed_axes(eqn, gained)
  if differing := mixed if _replaying.get() else mixed - local:
    raise TypeError(
        f"{eqn.primitive.name} at {source_info_util.summarize(eqn.source_info)} "
        "was traced with an operand that is replicated over "
        f"{vma.ordered(differing)}, but now gets one that varies. Apply "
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
  if not sums.is_cotangent_sum(eqn):
    return _bind(eqn, operands)
  axes = tuple(axis for axis in eqn.params["axes"] if axis not in local)
  return _bind(eqn, operands, axes=axes) if axes else operands


def _doubt_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes, local: Axes) -> list[Any]:
  axes = frozenset(eqn.params["axes"]) - local
  return [doubt.mark(operands[0], axes, eqn.params["line"], eqn.params["refuse"])]


def uniformly(jaxpr: core.Jaxpr, axes: Axes, local: Axes = NO_AXES) -> core.Jaxpr:
  """`jaxpr`, with `axes` added to all of its inputs and outputs."""
  return retyped(jaxpr, [axes] * len(jaxpr.invars), [axes] * len(jaxpr.outvars), local)


def _uniform_thunk(thunk: lu.WrappedFun, axes: Axes, local: Axes,
                   residuals: slice = slice(0)) -> lu.WrappedFun:
  """Retypes a derivative rule, which is only traced when it is needed."""
  replaying = _replaying.get()

  @functools.cache
  def trace(*zeros: bool) -> tuple[Any, ...]:
    rule, consts, *rest = thunk.call_wrapped(*zeros)
    rule = rule.with_consts(consts)
    outputs = [axes] * len(rule.outvars)
    # A backward rule may branch in Python on a flag that it was given as a residual.
    outputs[residuals] = [NO_AXES if isinstance(y, core.Literal) else axes
                          for y in rule.outvars[residuals]]

    def run(*args: Any) -> list[Any]:
      with setting(_replaying, False):
        results = (replay(rule, [*consts, *args], local) if replaying
                   else evaluate(rule, args, local))
      return list(map(vma.vary, results, outputs))

    jaxpr = jaxprs.trace_like(rule, run, [vma.vary_type(aval, axes) for aval in rule.in_avals])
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
  replaying = _replaying.get()
  if not _mixed_axes(eqn, gained) or (gained - local and not replaying):
    if replaying and gained:
      eqn = eqn.replace(params=eqn.params | dict(bwd=_without_collectives(eqn, gained)))
    return _erasing_rule(eqn, operands, gained, local)
  stock_bwd, stock_fwd = eqn.params["bwd"], eqn.params["fwd_jaxpr_thunk"]
  residuals = slice(-len(eqn.outvars))
  saved: list[Any] = []  # The types that the forward rule gave its residuals.

  def fwd(*zeros: bool) -> Any:
    rule, *rest = stock_fwd.call_wrapped(*zeros)
    saved[:] = rule.out_avals[residuals]
    return rule, *rest

  def replayed(*args: Any) -> Any:
    with setting(bwd_gained_axes, bwd_gained_axes.get() | gained):
      return stock_bwd.call_wrapped(*args)

  def hoisted(*args: Any) -> Any:
    from jax._src.fork.varying import hoisted_rules  # Kept out of `import jax`.

    computed, forwarded = iter(saved), eqn.params["out_trees"]()[2]
    avals = [next(computed) if i is None else eqn.invars[i].aval for i in forwarded]
    added = [gained - vma.of_type(aval) for aval in (*avals, *(y.aval for y in eqn.outvars))]
    owed = [gained - vma.of_type(x.aval) for x in eqn.invars[eqn.params["num_consts"]:]]
    return hoisted_rules.call(stock_bwd.call_wrapped, stock_bwd.debug_info, args, added,
                              len(avals), owed, evaluate)

  return _bind_uniformly(
      eqn, operands, gained, local,
      bwd=lu.wrap_init(replayed if replaying else hoisted, debug_info=stock_bwd.debug_info),
      fwd_jaxpr_thunk=_uniform_thunk(lu.wrap_init(fwd, debug_info=stock_fwd.debug_info), gained,
                                     local, residuals))


def _without_collectives(eqn: core.JaxprEqn, hidden: Axes) -> lu.WrappedFun:
  """The backward rule, which must not sum over devices whose values it takes to be equal."""
  rule = eqn.params["bwd"]

  def bwd(*args: Any) -> Any:
    answer, has_written, _ = sums.watched(rule.call_wrapped, args)
    if has_written and (axes := hidden & sums.written_by(lambda: rule.call_wrapped(*args))):
      raise TypeError(
          f"The custom_vjp rule {rule.debug_info.func_src_info} uses a collective over "
          f"{vma.ordered(axes)}. It was traced with replicated operands, but now gets one that "
          "varies. Leave the sum out of the rule, or apply jax.lax.pcast(..., to='varying') to "
          "the value that the operand is computed from, such as a solver's initial value.")
    return answer
  return lu.wrap_init(bwd, debug_info=rule.debug_info)


def _hijax_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes, local: Axes) -> list[Any]:
  if (_mixed_axes(eqn, gained) or _replaying.get()) and classic_calls.has_one(eqn):
    return evaluate(classic_calls.of(eqn), operands, local)
  return _default_rule(eqn, operands, gained, local)


def _shard_map_rule(eqn: core.JaxprEqn, operands: list[Any], gained: Axes,
                    local: Axes) -> list[Any]:
  if not eqn.params["check_vma"]:
    return _default_rule(eqn, operands, gained, local)
  jaxpr, = structure.jaxprs_in(eqn.params)
  body = lambda *args: ft.flatten(evaluate(jaxpr, args, local)).with_aux(eqn.params["out_specs"])
  params = eqn.primitive.get_bind_params(eqn.params) | dict(subfuns=(body,))
  return list(eqn.primitive.bind(*operands, **params))


_RULES: dict[str, Callable[[core.JaxprEqn, list[Any], Axes, Axes], list[Any]]] = {
    "call_hi_primitive": _hijax_rule,
    "custom_jvp_call": _custom_jvp_rule,
    "custom_vjp_call": _custom_vjp_rule,
    doubt.doubt_p.name: _doubt_rule,
    "preduced": _preduced_rule,
    "psum_invariant": _psum_rule,
    "pvary": _pvary_rule,
    "reduced_vary_cast": _pvary_rule,
    "shard_map": _shard_map_rule,
}
