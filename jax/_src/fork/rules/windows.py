"""Reverse mode through `reduce_window`, with any reducer and any number of operands.

  jax.grad(lambda x: lax.reduce_window(x, 1., lax.mul, (2,), (1,), "VALID").sum())

Forward mode reduces primals and tangents in one operation. As for a loop, partial evaluation
splits off the results that need no tangent, and what is left is transposed. Only the operands
are kept for the backward pass.
"""

from collections.abc import Callable, Sequence
from typing import Any

from jax._src import ad_util, api, core, util
from jax._src.fork.base import jaxprs
from jax._src.interpreters import ad, batching
from jax._src.interpreters import partial_eval as pe
from jax._src.lax import windowed_reductions
from jax._src.typing import Array

Flags = list[bool]  # One for each operand, and so for each initial value and each result.

_primitive = windowed_reductions.reduce_window_p
_GEOMETRY = ("window_dimensions", "window_strides", "padding", "base_dilation", "window_dilation")


def _halves[T](xs: Sequence[T]) -> list[list[T]]:
  return util.split_list(xs, [len(xs) // 2])


def _chosen[T](flags: Flags, xs: Sequence[T]) -> list[T]:
  return util.partition_list(flags, xs)[1]


def _replaced(flags: Flags, xs: Sequence[Any], new: Sequence[Any]) -> list[Any]:
  return util.merge_lists(flags, util.partition_list(flags, xs)[0], new)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, jaxpr: core.Jaxpr,
         consts: Sequence[Any], **geometry: Any) -> Any:
  """Stock's rule needs a tangent for every operand, which an index or a constant lacks."""
  moves, init_moves = _halves([not isinstance(t, ad.Zero) for t in tangents])
  if all(moves) or any(init_moves):
    return windowed_reductions.reduce_window_jvp(primals, tangents, jaxpr=jaxpr, consts=consts,
                                                 **geometry)
  while True:
    with_tangents, reached = ad.jvp_jaxpr(jaxpr, moves * 2, instantiate=moves)
    if list(reached) == moves:
      break
    moves = list(reached)
  n = len(moves)

  def reducer(left: list[Array], right: list[Array]) -> list[Array]:
    return core.jaxpr_as_fun(with_tangents)(*left[:n], *right[:n], *left[n:], *right[n:])

  operands, inits = ([*xs, *map(ad.instantiate_zeros, _chosen(moves, ts))]
                     for xs, ts in zip(_halves(primals), _halves(tangents)))
  out = windowed_reductions.reduce_window(operands, inits, reducer, **geometry)
  return out[:n], _replaced(moves, list(map(ad_util.p2tz, out[:n])), out[n:])


def _known_part(reducer: core.Jaxpr, unknown_inputs: Sequence[bool]) -> tuple[core.Jaxpr, Flags]:
  """The reducer of the results that no unknown input reaches, and which results those are."""
  unknown = [a or b for a, b in zip(*_halves(unknown_inputs))]
  while True:
    part, _, reached, _ = pe.partial_eval_jaxpr_nounits(reducer, unknown * 2, instantiate=unknown)
    if list(reached) == unknown:
      break
    unknown = list(reached)
  known = [not flag for flag in unknown]
  without_residuals = lambda *xs: core.jaxpr_as_fun(part)(*xs)[:sum(known)]
  return jaxprs.trace_like(part, without_residuals), known


def _with_reducer(params: dict[str, Any], reducer: core.Jaxpr) -> dict[str, Any]:
  return params | dict(jaxpr=reducer, consts=tuple(reducer.consts))


def _partial_eval(trace: Any, *tracers: Any, **params: Any) -> Sequence[Any]:
  staged = trace.default_process_primitive(_primitive, tracers, params)
  unknown = [not trace.to_jaxpr_tracer(x).is_known() for x in tracers]
  if not any(unknown):
    return staged
  reducer, known = _known_part(params["jaxpr"], unknown)
  if not any(known):
    return staged
  return _replaced(known, staged, trace.default_process_primitive(
      _primitive, _chosen(known * 2, tracers), _with_reducer(params, reducer)))


def _partial_eval_in_checkpoint(saveable: Any, unknown: Sequence[bool],
                                instantiated: Sequence[bool], eqn: core.JaxprEqn) -> Any:
  """As for a loop, the backward pass computes all of it again."""
  reducer, known = _known_part(eqn.params["jaxpr"], unknown)
  first = eqn.replace(invars=_chosen(known * 2, eqn.invars), outvars=_chosen(known, eqn.outvars),
                      params=_with_reducer(eqn.params, reducer) if any(unknown) else eqn.params)
  residuals = [x for x, is_there in zip(eqn.invars, instantiated)
               if isinstance(x, core.Var) and not is_there]
  return (first if any(known) else None, eqn, [not flag for flag in known], [True] * len(known),
          residuals)


def _batch(args: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
  """Stock batches every result, so `jacfwd` finds its primals batched by its tangents."""
  out, out_axes = windowed_reductions._generic_reduce_window_batch_rule(args, axes, **params)
  batched = [axis is not None for axis in axes]
  if all(_halves(batched)[0]):
    return out, out_axes
  reducer, shared = _known_part(params["jaxpr"], batched)
  if not any(shared):
    return out, out_axes
  once = _primitive.bind(*_chosen(shared * 2, args), **_with_reducer(params, reducer))
  return _replaced(shared, out, once), _replaced(shared, out_axes, [None] * len(once))


def _check_linear(reducer: core.Jaxpr, linear: Flags) -> None:
  """Raises unless the reducer can be transposed. A vjp at 0 would take any function for linear."""
  def transposed(*args: Array) -> Any:
    f = lambda xs: _chosen(linear, core.jaxpr_as_fun(reducer)(*_replaced(linear * 2, args, xs)))
    xs = _chosen(linear * 2, args)
    return api.linear_transpose(f, xs)(f(xs))

  jaxprs.trace_like(reducer, transposed)


def _transpose(cotangents: Sequence[Any], *args: Any, jaxpr: core.Jaxpr, consts: Sequence[Any],
               **geometry: Any) -> list[Any]:
  from jax._src.fork.rules import window_fold  # It needs loops, which are defined later.

  wanted = list(map(ad.is_undefined_primal, args))
  if any(_halves(wanted)[1]):
    raise NotImplementedError("reduce_window cannot be transposed in its initial values.")
  linear = [not flag for flag in _known_part(jaxpr, wanted)[1]]
  _check_linear(jaxpr, linear)
  types = [x.aval.to_ct_aval() for x in _chosen(wanted, args)]
  cotangents = _chosen(linear, cotangents)
  out_shape = getattr(cotangents[0], "aval", cotangents[0]).shape
  if core.is_empty_shape(out_shape) or core.is_empty_shape(types[0].shape):
    return _replaced(wanted, [None] * len(args), list(map(ad.Zero, types)))
  axes = list(map(window_fold.Axis, *(geometry[name] for name in _GEOMETRY)))

  def pull_back(args: list[Array], cotangents: list[Array]) -> list[Array]:
    def f(xs: list[Array]) -> list[Array]:
      operands, inits = _halves(_replaced(wanted, args, xs))
      return _chosen(linear, window_fold.fold(jaxpr, operands, inits, axes, out_shape))

    return api.vjp(f, _chosen(wanted, args))[1](cotangents)[0]

  at_zero = _replaced(wanted, args, list(map(ad_util.zeros_like_aval, types)))
  results = api.jit(pull_back)(at_zero, list(map(ad.instantiate_zeros, cotangents)))
  return _replaced(wanted, [None] * len(args), results)


def _transpose_winners(stock: Callable[..., Any]) -> Callable[..., Any]:
  """The tangent of a pool by max or min is a `reduce_window` too, which may be dilated."""
  def rule(cotangent: Any, tangent: Any, operand: Array, **params: Any) -> Any:
    if all(d == 1 for d in params["window_dilation"]):
      return stock(cotangent, tangent, operand, **params)
    if isinstance(cotangent, ad.Zero):
      return ad.Zero(tangent.aval), None
    winners = lambda t: windowed_reductions._select_and_gather_add_lowering(t, operand, **params)
    return *api.linear_transpose(winners, tangent.aval)(cotangent), None

  return rule


ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
pe.custom_partial_eval_rules[_primitive] = _partial_eval
pe.partial_eval_jaxpr_custom_rules[_primitive] = _partial_eval_in_checkpoint
ad.primitive_transposes[windowed_reductions.select_and_gather_add_p] = _transpose_winners(
    windowed_reductions._select_and_gather_add_transpose)
