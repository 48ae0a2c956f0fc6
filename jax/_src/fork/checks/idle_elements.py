"""The idle lanes of a batched branch or loop repeat the work of an active lane.

Under vmap every lane runs every branch, and runs a loop until the last lane is done:

  checkify.checkify(jax.vmap(lambda x: lax.cond(x > 0, jnp.log, jnp.negative, x)), nan_checks)

An idle lane's results are thrown away, so it may as well be given an active lane's
inputs. It then fails only if that lane fails, with the same report. No rule needs a
mask, and this survives nesting and differentiation.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import core, effects, util
from jax._src.fork.base import jaxprs, structure
from jax._src.fork.checks import arrays, tracing, with_varying
from jax._src.interpreters import batching
from jax._src.lax import lax, slicing
from jax._src.typing import Array

Rule = Callable[..., Any]
Dims = Sequence[int | None]


def _will_be_checked(bodies: Sequence[core.Jaxpr]) -> bool:
  checks = tracing.checks.value
  return checks == tracing.Checks.AUTOMATIC or (
      checks == tracing.Checks.USER and any(map(tracing.has_user_checks, bodies)))


def _draws_from_first_key(eqn: core.JaxprEqn) -> bool:
  """As rbg keys do under vmap."""
  return eqn.primitive is lax.rng_bit_generator_p or any(
      "rbg" in str(getattr(x.aval, "dtype", "")) for x in eqn.invars)


def _can_copy_lanes(jaxpr: core.Jaxpr, axis_data: Any) -> bool:
  """Whether there are lanes, and one's inputs cannot change another's results."""
  return not (core.definitely_equal(axis_data.size, 0)
              or core.NamedAxisEffect(axis_data.name) in jaxpr.effects
              or axis_data.name in arrays.collective_axes(jaxpr)
              or any(map(_draws_from_first_key, jaxprs.equations(jaxpr))))


def _spread(per_lane: Array, like: Array) -> Array:
  aval = core.typeof(like)
  return lax.broadcast_in_dim(per_lane, aval.shape, (0,), out_sharding=aval.sharding)


def _fill_idle(active: Array, xs: Sequence[Any], batched: Sequence[bool]) -> list[Any]:
  """Puts a copy of the first active lane in the idle lanes. They get no gradient."""
  first = lax.argmax(arrays.replicated(active), 0, np.int32)

  def fill(x: Any) -> Any:
    if not isinstance(aval := core.typeof(x), core.ShapedArray):
      return x
    lane = slicing.dynamic_index_in_dim(arrays.replicated(lax.stop_gradient(x), axis=0), first,
                                        keepdims=False, allow_negative_indices=False)
    copies = lax.broadcast_in_dim(lane, aval.shape, range(1, aval.ndim),
                                  out_sharding=aval.sharding)
    return lax.select(_spread(active, x), x, copies)

  return [fill(x) if is_batched else x for x, is_batched in zip(xs, batched)]


def _to_front(axis_data: Any, x: Any, dim: int | None) -> Any:
  return batching.bdim_at_front(x, dim, axis_data.size, mesh_axis=axis_data.explicit_mesh_axis)


def quiet_branches(stock: Rule) -> Rule:
  @functools.wraps(stock)
  def rule(axis_data: Any, args: Sequence[Any], dims: Dims, *,
           branches: Sequence[core.Jaxpr], **params: Any) -> Any:
    if (dims[0] is None or not _will_be_checked(branches) or "branches_platforms" in params
        or not all(arrays.can_run_twice(b) and _can_copy_lanes(b, axis_data) for b in branches)):
      return stock(axis_data, args, dims, branches=branches, **params)

    # As on stock, shared operands are batched too, to keep idle lanes out of their gradient.
    index, *operands = (_to_front(axis_data, x, dim) for x, dim in zip(args, dims))
    # It is read many times, and XLA must not compute it anew, perhaps rounding differently.
    index = lax.optimization_barrier(index)
    (_, *operands), branches = with_varying.raised_to_predicate(
        axis_data, [args[0], *operands], branches)
    results = []
    for i, branch in enumerate(branches):
      jaxpr, _ = batching.batch_jaxpr(branch, axis_data, [True] * len(operands), True)
      active = lax.eq(index, lax._const(index, i))
      filled = _fill_idle(active, operands, [dim is not None for dim in dims[1:]])
      filled = [x if dim is not None else lax.select(_spread(active, x), x, lax.stop_gradient(x))
                for x, dim in zip(filled, dims[1:])]
      results.append(_run_if(arrays.any_of(active), jaxpr, filled))
    outs = [lax.select_n(_spread(index, cases[0]), *cases) for cases in zip(*results)]
    return outs, [0] * len(outs)
  return rule


def _run_if(needed: Array, jaxpr: core.Jaxpr, operands: Sequence[Any]) -> Sequence[Any]:
  """A branch that no lane takes has no lane to copy, and so must not run."""
  from jax._src.lax.control_flow import conditionals  # It imports this module.

  # On stock every device runs every branch, and so joins its collectives.
  needed = arrays.on_any_device(needed, jaxpr)
  skip = jaxprs.trace_like(jaxpr, lambda *_: list(map(arrays.zeros, jaxpr.out_avals)))
  return conditionals.cond_p.bind(lax.convert_element_type(needed, np.int32), *operands,
                                  branches=(skip, jaxpr))


def quiet_loop(stock: Rule) -> Rule:
  @functools.wraps(stock)
  def rule(axis_data: Any, args: Sequence[Any], dims: Dims, **params: Any) -> Any:
    loop = structure.of_while(params)
    (body, test), counts = loop.jaxprs, loop.counts[:2]
    if not _will_be_checked([test, body]) or test.out_avals[0].shape:
      return stock(axis_data, args, dims, **params)
    batched = util.split_list([dim is not None for dim in dims], counts)
    if not _has_batched_predicate(axis_data, test, body, *batched):
      return stock(axis_data, args, dims, **params)
    if any(map(_cannot_be_masked, test.effects | body.effects)):
      return stock(axis_data, args, dims, **params)  # It has the error message.

    is_const = [i < sum(counts) for i in range(len(args))]
    args = [x if const and dim is None else _to_front(axis_data, x, dim)
            for x, dim, const in zip(args, dims, is_const)]
    outs = _loop_while_any(axis_data, test, body, *util.split_list(args, counts), *batched[:2])
    return outs, [0] * len(outs)
  return rule


def _cannot_be_masked(effect: effects.Effect) -> bool:
  from jax._src import callback  # Not importable yet when loops are defined.

  return isinstance(effect, (callback.IOEffect, callback.OrderedIOEffect, effects.JaxprInputEffect))


def _has_batched_predicate(axis_data: Any, test: core.Jaxpr, body: core.Jaxpr,
                           test_consts: list[bool], consts: list[bool], carry: list[bool]) -> bool:
  while (wider := list(batching.batch_jaxpr(body, axis_data, consts + carry, carry)[1])) != carry:
    carry = wider
  return batching.batch_jaxpr(test, axis_data, test_consts + carry, False)[1][0]


def _loop_while_any(axis_data: Any, test: core.Jaxpr, body: core.Jaxpr, test_consts: list[Any],
                    consts: list[Any], carry: list[Any], test_batched: list[bool],
                    batched: list[bool]) -> list[Any]:
  from jax._src.lax.control_flow import loops  # It imports this module.

  copy = _can_copy_lanes(body, axis_data)
  everywhere = [True] * len(carry)
  test, _ = batching.batch_jaxpr(test, axis_data, test_batched + everywhere, True)
  body, _ = batching.batch_jaxpr(body, axis_data, batched + everywhere, True)

  def with_activity(carry: list[Any]) -> tuple[Array, list[Any]]:
    return core.jaxpr_as_fun(test)(*test_consts, *carry)[0], carry

  def step(state: tuple[Array, list[Any]]) -> tuple[Array, list[Any]]:
    active, old = state
    inputs = _fill_idle(active, consts + old, batched + everywhere) if copy else consts + old
    new = core.jaxpr_as_fun(body)(*inputs)
    return with_activity([lax.select(_spread(active, x), x, y) for x, y in zip(new, old)])

  return loops.while_loop(lambda state: arrays.any_of(state[0]), step, with_activity(carry))[1]
