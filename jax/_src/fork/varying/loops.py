"""Promotes the carries of `scan` and `while_loop` to their least fixed point.

A carry varies over an axis if the body can make it so, or if the number of trips
does. The others stay replicated.

  lax.scan(lambda total, x: (total + x, None), 0., varying_xs)

The body is traced once and then retyped, unless its Python could tell the
difference. Whatever is malformed goes on to stock, which has the error messages.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jax._src import api_util, config, core, traceback_util, tree_util
from jax._src import flattree as ft
from jax._src.fork.base import jaxprs, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.base.vma import Axes
from jax._src.fork.varying import analysis, doubt, fallback, retype, starts, sums, traced
from jax._src.lax import lax
from jax._src.lax.control_flow import loops


def promoting_scan(stock: Function) -> Function:
  @functools.wraps(stock)
  @traceback_util.api_boundary
  def scan(f: Function, init: Any, xs: Any = None, length: int | None = None,
           reverse: bool = False, unroll: int | bool = 1, _split_transpose: bool = False) -> Any:
    if vma.automatic() and callable(f) and not config.disable_jit.value:
      if config.scan3.value:  # It loses its last carry under jit, and ignores `reverse`.
        with config.scan3(False):
          return scan(f, init, xs, length, reverse, unroll, _split_transpose)
      f, init = _promote_scan(f, init, xs, length)
    return stock(f, init, xs, length, reverse, unroll, _split_transpose)
  return scan


def _promote_scan(f: Function, init: Any, xs: Any, length: int | None) -> tuple[Function, Any]:
  debug = api_util.debug_info("scan", f, (init, xs), {})
  carry, (leaves, tree) = ft.flatten(init), tree_util.tracing_registry.flatten(xs)
  api_util.check_no_transformed_refs_args(lambda: debug, [*carry, *leaves])
  types = list(map(core.typeof, leaves))
  steps = loops._infer_scan_length(leaves, types, length)
  x_avals = ft.FTPyTree([core.mapped_leading_aval(steps, aval) for aval in types], tree)

  while True:
    body = traced.trace(f, ft.pack(((carry.map(core.typeof), x_avals), {})), debug)
    parts = body.outputs.unpack() if body.outputs.unpackable else ()
    if len(parts) != 2 or len(parts[0]) != len(carry):
      return f, init
    if strengthened := _strengthen(carry, body.jaxpr.out_avals):
      carry = strengthened
      continue
    if (given := list(map(vma.of, carry))) == body.output_axes[:len(given)]:
      return f, carry.unflatten()  # Well typed as it is.

    x_axes = list(map(vma.of_type, x_avals))
    axes = analysis.carry_axes(body.jaxpr, body.const_axes, given, x_axes)
    gained = _gained(carry, axes)
    with starts.marking(body.jaxpr):
      carry = carry.map2(axes, vma.vary)
    if not (gained and analysis.must_retrace(gained, body.jaxpr)):
      return body.at(axes + x_axes, axes), carry.unflatten()


def promoting_while_loop(stock: Function) -> Function:
  @functools.wraps(stock)
  @traceback_util.api_boundary
  def while_loop(cond_fun: Function, body_fun: Function, init_val: Any) -> Any:
    if not (vma.automatic() and callable(cond_fun) and callable(body_fun)):
      return stock(cond_fun, body_fun, init_val)
    # Without jit the loop is Python's, for as long as all devices are known to agree.
    while config.disable_jit.value:
      init_val = tree_util.tree_map(lax.asarray, init_val)
      if not core.is_concrete(going := cond_fun(init_val)):
        break
      if not going:
        return init_val
      init_val = body_fun(init_val)
    return stock(*_promote_while(cond_fun, body_fun, init_val))
  return while_loop


def _promote_while(cond_fun: Function, body_fun: Function,
                   init: Any) -> tuple[Function, Function, Any]:
  test_debug = api_util.debug_info("while_cond", cond_fun, (init,), {})
  body_debug = api_util.debug_info("while_body", body_fun, (init,), {})
  carry = ft.flatten(init)
  api_util.check_no_transformed_refs_args(lambda: body_debug, carry.vals)

  promoted = False
  while True:
    avals = ft.pack(((carry.map(core.typeof),), {}))
    test = traced.trace(cond_fun, avals, test_debug)
    body = traced.trace(body_fun, avals, body_debug)
    if len(test.outputs) != 1 or len(body.outputs) != len(carry):
      return cond_fun, body_fun, init
    if strengthened := _strengthen(carry, body.jaxpr.out_avals):
      carry = strengthened
      continue
    if (given := list(map(vma.of, carry))) == body.output_axes and not any(test.output_axes):
      return cond_fun, body_fun, carry.unflatten()  # Well typed as it is.

    settle = functools.partial(analysis.carry_axes, body.jaxpr, body.const_axes,
                               test=test.jaxpr, test_consts=test.const_axes)
    axes = settle(given)
    # If the body alone promotes nothing, stock accepts this trace, so it is kept.
    may_retrace = bool(_gained(carry, axes))
    promoted |= may_retrace
    predicate, = analysis.output_axes(test.jaxpr, test.const_axes + axes)
    divergent = predicate - sums.written_collectives(test.jaxpr, body.jaxpr)
    has_sums = bool(divergent & sums.cotangent_sums(test.jaxpr, body.jaxpr))
    sound = [each | predicate if moves else each
             for each, moves in zip(axes, analysis.moving_carries(body.jaxpr))]
    widens = (sound != axes or has_sums) and fallback.use_sound_type(
        "while_loop", drops_sum=has_sums and not (promoted or doubt.is_refused(body.jaxpr)))
    if divergent and promoted:
      fallback.forget_dropped_sums(body.jaxpr)
    if widens:
      axes = settle(sound)
    local = divergent if widens else vma.NO_AXES

    gained = _gained(carry, axes)
    with fallback.marking("while_loop" if widens else None), starts.marking(body.jaxpr):
      carry = carry.map2(axes, vma.vary)
    evaluate: Function = retype.evaluate
    if may_retrace and analysis.must_retrace(gained, test.jaxpr, body.jaxpr):
      # If each device is on its own in the loop, a new trace would find no sum to make.
      if not (gained <= divergent and not fallback.stock_types.value
              and analysis.can_replay(gained, test.jaxpr, body.jaxpr)):
        continue
      evaluate = retype.replay
    from jax._src.fork.varying import refs  # Kept out of `import jax`.

    refs.warn_of_writes("while_loop", refs.written(body, list(carry), divergent), divergent)
    # Whoever gave a solver a function with a collective did not write the solver's predicate.
    coupled = promoted and predicate - divergent and _replays_stored_jaxpr(body.jaxpr)
    return (test.at(axes, [], local, evaluate),
            body.at(axes, axes, local, evaluate, predicate - divergent if coupled else vma.NO_AXES),
            carry.unflatten())


def _replays_stored_jaxpr(body: core.Jaxpr) -> bool:
  return any(vma.STORED in eqn.source_info.name_stack.stack for eqn in jaxprs.equations(body))


def _gained(carry: ft.FlatTree, axes: Sequence[Axes]) -> Axes:
  """What casting to `axes` adds. Tokens and unreduced values cannot gain an axis."""
  avals = list(map(core.typeof, carry))
  return vma.union(each - aval.mat.varying - aval.mat.unreduced
                     for aval, each in zip(avals, axes) if isinstance(aval, core.ShapedArray))


def _strengthen(carry: ft.FlatTree, outputs: Sequence[Any]) -> ft.FlatTree | None:
  """Gives weakly typed carries the body's dtypes, as stock does. None if all have them."""
  def convert(x: Any, output: Any) -> Any:
    aval = core.typeof(x)
    if isinstance(output, core.ShapedArray) and getattr(aval, "dtype", None) != output.dtype:
      return loops._promote_weak_typed_input(x, aval, output)[0]
    return x

  converted = list(map(convert, carry, outputs))
  changed = any(new is not old and core.typeof(new) != core.typeof(old)
                for new, old in zip(converted, carry))
  return carry.update(converted) if changed else None
