"""Taylor mode for everything that forward mode can differentiate.

  jet(lambda t: jnp.linalg.solve(a + t * b, c), (0.,), ((1., 0.),))

A primitive keeps stock's Taylor rule if that works. Otherwise the series go through the body of
a call, a branch or a loop, and through anything else by nested forward mode.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import (
  ad_checkpoint,
  ad_util,
  api,
  core,
  custom_derivatives,
  dtypes,
  errors,
  hijax,
  lax,
  pjit,
  tree_util,
  util,
)
from jax._src.fork.backends import taylor
from jax._src.fork.backends.taylor import Series
from jax._src.fork.base import hooks, jaxprs, structure, vma
from jax._src.interpreters import ad
from jax._src.interpreters import partial_eval as pe
from jax._src.lax import special

_OUR_FOLDER = os.path.join(hooks.JAX_FOLDER, "_src", "fork", "")


def _is_complex(x: Any, **_: Any) -> bool:
  return dtypes.issubdtype(x.dtype, np.complexfloating)


def _ends_in_integer(*avals: Any, **_: Any) -> bool:
  return not taylor.is_inexact(avals[-1])


def _truncates(x: Any, *, new_dtype: Any, **_: Any) -> bool:
  return taylor.is_inexact(x) and not dtypes.issubdtype(new_dtype, np.inexact)


# Whether stock's rule raises or is wrong, given the types of the operands and the parameters.
_FAULTY: dict[core.Primitive, Callable[..., bool]] = {
    **dict.fromkeys([lax.abs_p, lax.sign_p], _is_complex),
    **dict.fromkeys([lax.div_p, lax.max_p, lax.min_p, lax.pow_p], _ends_in_integer),
    **dict.fromkeys([lax.rem_p, lax.scatter_add_p], lambda *_, **__: True),
    lax.convert_element_type_p: _truncates,
}
# These lose a series. A function that uses one, and has a derivative rule, needs that rule.
_FLAT = {ad_util.stop_gradient_p, lax.bitcast_convert_type_p, lax.ceil_p, lax.floor_p, lax.round_p,
         lax.sign_p}
# Common in our formulas, and cheap enough that those need not go by forward mode as a whole.
_NORMALIZERS = {special.lgamma_p, special.bessel_i0e_p, lax.lax.atan_p}


def _has_rule(primitive: core.Primitive, avals: Sequence[Any], params: dict[str, Any]) -> bool:
  from jax.experimental import jet  # It imports this module.

  is_faulty = _FAULTY.get(primitive)
  return primitive in jet.jet_rules and not (is_faulty and is_faulty(*avals, **params))


@util.weakref_lru_cache
def _without_rules(jaxpr: core.Jaxpr) -> list[core.JaxprEqn]:
  """The equations, at any depth, that depend on an argument and that stock cannot expand."""
  found = []

  def step(eqn: core.JaxprEqn, moves: list[bool]) -> list[bool]:
    if any(moves):
      if not _has_rule(eqn.primitive, [x.aval for x in eqn.invars], eqn.params):
        found.append(eqn)
      for inner in structure.jaxprs_in(eqn.params):
        found.extend(_without_rules(inner))
    return [any(moves)] * len(eqn.outvars)

  jaxprs.evaluate(jaxpr, [True] * len(jaxpr.invars), step, lift=lambda _: False)
  return found


def _is_plain(formula: core.Jaxpr) -> bool:
  """Whether one of our formulas is arithmetic alone, with no loop or factorization."""
  harmless = {custom_derivatives.custom_jvp_call_p, core.stage_p, core.pvary_p, *_FAULTY,
              *_NORMALIZERS}
  return all(eqn.primitive in harmless
             or not any(taylor.is_inexact(x.aval) for x in (*eqn.invars, *eqn.outvars))
             for eqn in _without_rules(formula))


def with_fallback(cls: type[Any]) -> type[Any]:
  """A value that does not move is left bare, so that a custom rule may close over it."""
  for name, method in dict(__init__=_init, stage_value=_stage_value,
                           process_primitive=_process_primitive,
                           process_custom_jvp_call=_process_custom_jvp_call,
                           process_custom_vjp_call=_process_custom_vjp_call).items():
    setattr(cls, name, _overriding(getattr(cls, name), method))
  return cls


def _overriding(stock: hooks.Function, method: Any) -> hooks.Function:
  return functools.wraps(stock)(lambda *args, **kwargs: method(stock, *args, **kwargs))


def _init(stock: hooks.Function, trace: Any, *args: Any, **kwargs: Any) -> None:
  stock(trace, *args, **kwargs)
  trace.requires_low = False  # Lowering would discard the rule of `custom_root`, for one.


def _stage_value(stock: hooks.Function, trace: Any, val: Any) -> Any:
  return _tracer(trace, _series(trace, stock(trace, val)))


def _process_primitive(stock: hooks.Function, trace: Any, primitive: core.Primitive,
                       tracers: Sequence[Any], params: dict[str, Any]) -> Any:
  args = [_series(trace, x) for x in tracers]
  moves = any(x.terms is not None for x in args)
  if _is_to_be_lowered(trace, primitive, params, args):
    with core.set_current_trace(trace):
      return primitive.to_lojax(*tracers, **params)
  if moves and (rule := _rule(primitive, params, args)):
    with core.set_current_trace(trace.parent_trace):
      results = rule(args, trace.order)
  else:
    if moves and vma.of_tree(tracers):  # Stock's rules need terms that vary as their primal.
      with core.set_current_trace(trace.parent_trace):
        tracers = [_tracer(trace, _varying_alike(x, trace.order)) for x in args]
    out = stock(trace, primitive, tracers, params)
    results = [_series(trace, x) for x in (out if primitive.multiple_results else [out])]
  out = [_tracer(trace, x) for x in results]
  return out if primitive.multiple_results else out[0]


def _process_custom_jvp_call(_: hooks.Function, trace: Any, primitive: core.Primitive, fun: Any,
                             jvp: Any, tracers: Sequence[Any], **params: Any) -> Any:
  return _custom_call(trace, primitive, tracers, dict(params, subfuns=(fun, jvp)))


def _process_custom_vjp_call(_: hooks.Function, trace: Any, primitive: core.Primitive, fun: Any,
                             fwd: Any, bwd: Any, tracers: Sequence[Any], **params: Any) -> Any:
  return _custom_call(trace, primitive, tracers, dict(params, subfuns=(fun, fwd, bwd)))


def _series(trace: Any, x: Any) -> Series:
  from jax.experimental import jet

  primal, terms = trace.to_primal_terms_pair(x)
  return Series(primal, None if terms is jet.zero_series else list(terms))


def _tracer(trace: Any, x: Series) -> Any:
  from jax.experimental import jet

  return x.primal if x.terms is None else jet.JetTracer(trace, x.primal, x.terms)


def _varying_alike(x: Series, order: int) -> Series:
  terms = taylor.filled(x, order).terms if x.terms is None else x.terms
  return Series(x.primal, vma.vary_tree(terms, vma.of(x.primal)))


def _is_to_be_lowered(trace: Any, primitive: core.Primitive, params: dict[str, Any],
                      args: Sequence[Series]) -> bool:
  """Stock lowers every hijax primitive. We do if its types need that, or if stock can go on."""
  avals = [core.typeof(x.primal) for x in args]
  if not primitive.is_high(*avals, **params):
    return False
  if any(aval.is_high for aval in avals):
    return True
  moves = [x.terms is not None for x in args]
  if not any(moves):
    return False
  constants, moving = util.partition_list(moves, [x.primal for x in args])
  f = lambda xs: jaxprs.bind(primitive, params, *util.merge_lists(moves, constants, xs))
  with core.set_current_trace(trace.parent_trace):
    staged = api.make_jaxpr(f)(moving)
    lowered = _lowered(staged)
  if any(aval.is_high for aval in staged.out_avals):
    return True
  has_jvp = getattr(type(params.get("_prim")), "jvp", None) is not hijax.HiPrim.jvp
  return not (_without_rules(lowered)
              or (has_jvp and any(eqn.primitive in _FLAT for eqn in jaxprs.equations(lowered))))


def _lowered(jaxpr: core.Jaxpr) -> core.Jaxpr:
  return pe.lower_jaxpr2(jaxpr) if jaxpr.is_high else jaxpr


def _rule(primitive: core.Primitive, params: dict[str, Any],
          args: Sequence[Series]) -> Callable[[list[Series], int], list[Series]] | None:
  """None where stock's rule serves."""
  shape = structure.of(primitive, params)
  avals = [core.typeof(x.primal) for x in args]
  if primitive in _FAULTY and any(map(taylor.is_moving_integer, args)):
    return None
  if (_has_rule(primitive, avals, params) and not primitive.is_high(*avals, **params)
      and not (primitive is pjit.jit_p and _without_rules(params["jaxpr"]))):
    return None
  match shape:
    case structure.Call() if primitive in (pjit.jit_p, core.eval_jaxpr_p):
      # Stock's rule gives every operand a series, and the slope in a constant need not exist.
      return functools.partial(_call, shape.jaxpr)
    case structure.Call() if primitive is ad_checkpoint.remat_p:
      return lambda args, order: ad_checkpoint.checkpoint(
          lambda args: _call(shape.jaxpr, args, order), policy=params["policy"])(args)
    case structure.Branches(platforms=None):
      return functools.partial(_branches, shape)
    case structure.Loop():
      return functools.partial(_loop, shape)
  f = functools.partial(jaxprs.bind, primitive, params)
  return functools.partial(taylor.by_forward_mode, f, repeatable=shape is None
                           or isinstance(shape, structure.Combiner))


def _custom_call(trace: Any, primitive: core.Primitive, tracers: Sequence[Any],
                 params: dict[str, Any]) -> list[Any]:
  """Follows the custom rule. The body may be a solver, whose steps have other derivatives."""
  f = lambda *xs: primitive.bind(*xs, **params)
  args = [_series(trace, x) for x in tracers]
  moves, body = any(x.terms is not None for x in args), params["subfuns"][0]
  is_ours = (body.debug_info.func_filename or "").startswith(_OUR_FOLDER)
  if moves and not is_ours:
    # Stock runs the body with no trace. That works for an identity, whose rule may clip a gradient.
    with (core.eval_context(),
          contextlib.suppress(errors.UnexpectedTracerError, errors.JAXTypeError)):
      return body.call_wrapped(*tracers)
  with core.set_current_trace(trace.parent_trace):
    # Our formulas stand in for functions that stock expands at a polynomial cost.
    if moves and is_ours:
      staged = api.make_jaxpr(f)(*(x.primal for x in args))
      if _is_plain(_lowered(staged)):
        with core.set_current_trace(trace):
          return jaxprs.evaluate(staged, tracers, _ignoring_custom_rule)
      f = core.jaxpr_as_fun(staged)
    return [_tracer(trace, x) for x in taylor.by_forward_mode(f, args, trace.order)]


def _ignoring_custom_rule(eqn: core.JaxprEqn, operands: list[Any]) -> list[Any]:
  if isinstance(call := structure.of(eqn.primitive, eqn.params), structure.Call):
    return core.jaxpr_as_fun(call.jaxpr)(*operands)
  return jaxprs.bind(eqn.primitive, eqn.params, *operands)


def _call(jaxpr: core.Jaxpr, args: Sequence[Series], order: int) -> list[Series]:
  from jax.experimental import jet

  with core.take_current_trace() as parent:
    trace = jet.JetTrace(core.TraceTag(), parent, order)
    with core.set_current_trace(trace):
      out = core.jaxpr_as_fun(jaxpr)(*(_tracer(trace, x) for x in args))
    return [_series(trace, x) for x in out]


def _reached(jaxpr: core.Jaxpr, moves: Sequence[bool]) -> list[bool]:
  """Which results move, if these arguments do."""
  return list(ad.jvp_jaxpr(jaxpr, moves, instantiate=False)[1])


def _settled(xs: Sequence[Series], moves: Sequence[bool], order: int) -> list[Series]:
  """With terms just where `moves` says, so that every step and every branch has the same types."""
  return [taylor.filled(x, order) if flag else Series(x.primal, None)
          for x, flag in zip(xs, moves, strict=True)]


def _branches(shape: structure.Branches, args: Sequence[Series], order: int) -> list[Series]:
  index, *operands = map(taylor.differentiable, args)
  moves = [x.terms is not None for x in operands]
  reached = list(map(any, zip(*(_reached(jaxpr, moves) for jaxpr in shape.jaxprs))))
  branch = lambda jaxpr: lambda xs: _settled(_call(jaxpr, xs, order), reached, order)
  return lax.switch(index.primal, list(map(branch, shape.jaxprs)), operands)


def _loop(loop: structure.Loop, args: Sequence[Series], order: int) -> list[Series]:
  args = list(map(taylor.differentiable, args))
  test_consts, consts, init, xs = loop.split(args)
  _, consts_move, carry_moves, xs_move = loop.split([x.terms is not None for x in args])
  while True:
    reached, ys_move = util.split_list(_reached(loop.body, consts_move + carry_moves + xs_move),
                                       [len(init)])
    if (wider := [a or b for a, b in zip(carry_moves, reached)]) == carry_moves:
      break
    carry_moves = wider

  def step(carry: list[Series], x: Sequence[Series] = ()) -> tuple[list[Series], list[Series]]:
    out = _settled(_call(loop.body, [*consts, *carry, *x], order), carry_moves + ys_move, order)
    return out[:len(carry)], out[len(carry):]

  init = _settled(init, carry_moves, order)
  if loop.test is None:
    carry, ys = lax.scan(step, init, xs, loop.length, loop.reverse, loop.unroll)
    return carry + ys
  test = core.jaxpr_as_fun(loop.test)
  goes_on = lambda carry: test(*(x.primal for x in (*test_consts, *carry)))[0]
  if not (rank := loop.test.out_avals[0].ndim):
    return lax.while_loop(goes_on, lambda carry: step(carry)[0], init)

  def batched_step(carry: list[Series]) -> list[Series]:
    """vmap has given each batch element a test of its own. Those that are done keep their carry."""
    going = goes_on(carry)
    spread = lambda x: lax.broadcast_in_dim(going, x.shape, range(rank),
                                            out_sharding=core.typeof(x).sharding)
    return tree_util.tree_map(lambda new, old: lax.select(spread(old), new, old),
                              step(carry)[0], carry)

  return lax.while_loop(lambda carry: goes_on(carry).any(), batched_step, init)
