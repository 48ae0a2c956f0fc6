"""Tracks tangents wherever JAX calls a derivative rule, if the flag is on.

Reverse mode needs few hooks of its own: it transposes twins, which gives twins.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jax._src import core, traceback_util, tree_util, util
from jax._src import linear_util as lu
from jax._src.fork.base import hooks, releases, structure
from jax._src.fork.base.hooks import Function
from jax._src.fork.strong_zeros import tracking
from jax._src.fork.strong_zeros.flag import strong_zeros


def in_jvp_rules(stock: Function) -> Function:
  @functools.wraps(stock)
  def process_primitive(self: Any, primitive: core.Primitive, tracers: Sequence[Any],
                        params: dict[str, Any], /) -> Any:
    if not strong_zeros.value or structure.is_transformed_inside(params):
      return stock(self, primitive, tracers, params)
    return _push_forward(self, tracers, primitive.multiple_results,
                         lambda trace, args: stock(trace, primitive, args, params))
  return process_primitive


def in_custom_jvp_rules(stock: Function) -> Function:
  @functools.wraps(stock)
  def process_custom_jvp_call(self: Any, primitive: core.Primitive, fun: lu.WrappedFun,
                              jvp: lu.WrappedFun, tracers: Sequence[Any], /,
                              **params: Any) -> Any:
    if not strong_zeros.value:
      return stock(self, primitive, fun, jvp, tracers, **params)
    return _push_forward(self, tracers, True,
                         lambda trace, args: stock(trace, primitive, fun, jvp, args, **params))
  return process_custom_jvp_call


def _push_forward(trace: Any, tracers: Sequence[Any], multiple_results: bool,
                  process: Function) -> Any:
  """Calls `process` with a JVPTrace like `trace`, whose rules are tracked."""
  from jax._src.interpreters import ad

  primals, tangents = util.unzip2(map(trace.to_primal_tangent_pair, tracers))
  if all(type(t) is ad.Zero for t in tangents):
    return process(trace, tracers)
  with tracking.tracking(trace.parent_trace) as tracker:
    inner = ad.JVPTrace(tracker, trace.tag)
    out = process(inner, [ad.maybe_jvp_tracer(inner, x, tracker.adopt(t, primals))
                          for x, t in zip(primals, tangents)])
  lift = lambda x: ad.maybe_jvp_tracer(trace, *inner.to_primal_tangent_pair(x))
  return list(map(lift, out)) if multiple_results else lift(out)


def _tracked(rule: Function, primals: Any, tangents: Any) -> Any:
  """Returns `rule(tangents)`."""
  with tracking.tracking() as tracker:
    leaves = tree_util.tree_leaves(primals)
    return rule(tree_util.tree_map(lambda t: tracker.adopt(t, leaves), tangents))


def in_linearized_jvp_rules(stock: Function) -> Function:
  @functools.wraps(stock)
  def linearize_from_jvp(jvp: Any, *args: Any, **kwargs: Any) -> Any:
    if strong_zeros.value:
      jvp = releases.around_jvp(_track_jvp, jvp)
    return stock(jvp, *args, **kwargs)
  return linearize_from_jvp


def _track_jvp(jvp: Function, primals: Any, tangents: Any, **params: Any) -> Any:
  if structure.is_transformed_inside(params):
    return jvp(primals, tangents, **params)
  return _tracked(lambda ts: jvp(primals, ts, **params), primals, tangents)


def in_linearization_rule(stock: Function) -> Function:
  @functools.wraps(stock)
  def rule(*args: Any, **params: Any) -> Any:
    if not strong_zeros.value:
      return stock(*args, **params)
    *forward, linearized = stock(*args, **params)
    return *forward, lambda res, structured, *tangents: _tracked(
        lambda ts: linearized(res, structured, *ts), res, tangents)
  return rule


def in_hijax_linearization(stock: Function) -> Function:
  @functools.wraps(stock)
  def flatten_user_linearized(prim: Any, res: Any, structured: Any, *tangents: Any) -> Any:
    if not strong_zeros.value:
      return stock(prim, res, structured, *tangents)
    return _tracked(lambda ts: stock(prim, res, structured, *ts), res, tangents)
  return flatten_user_linearized


def in_backward_rules(stock: Function) -> Function:
  def transpose(cotangents: Any, *args: Any, **params: Any) -> Any:
    return _tracked(lambda cts: stock(cts, *args, **params), args, cotangents)
  return hooks.Switch(lambda: strong_zeros.value, transpose, stock)


def in_linear_transpose(stock: Function) -> Function:
  @functools.wraps(stock)
  @traceback_util.api_boundary
  def linear_transpose(*args: Any, **kwargs: Any) -> Any:
    transposed = stock(*args, **kwargs)
    return tree_util.Partial(_pull_back, transposed) if strong_zeros.value else transposed
  return linear_transpose


def _pull_back(transposed: Function, cotangent: Any) -> Any:
  return _tracked(transposed, transposed, cotangent)


def keeping_nan_of_extremum(stock: Function) -> Function:
  """The maximum of an array that holds a NaN is that NaN, though no element equals it."""
  @functools.wraps(stock)
  def rule(tangent: Any, result: Any, x: Any, *, axes: Sequence[int], **params: Any) -> Any:
    out = stock(tangent, result, x, axes=axes, **params)
    if not strong_zeros.value:
      return out
    from jax._src.lax import lax

    slope = lax.select(lax.ne(x, x), x, lax.full_like(x, 0))
    return lax.add(out, lax.reduce_sum(lax.mul(tangent, slope), axes))
  return rule


def marking_zeros(stock: Function) -> Function:
  """A symbolic zero that is made an array for a rule is a tangent too."""
  @functools.wraps(stock)
  def zeros_like_aval(aval: core.AbstractValue) -> Any:
    tracker = tracking.innermost.get()
    return stock(aval) if tracker is None else tracker.mark(stock(aval))
  return zeros_like_aval
