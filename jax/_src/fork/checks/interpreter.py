"""Evaluates a jaxpr with a check on each equation that can fail."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import checkify, core, tree_util, util
from jax._src.fork.base import jaxprs, structure
from jax._src.fork.checks import (
  arrays,
  blame,
  booleans,
  devices,
  errors,
  nan_flow,
  safe,
  tracing,
  wrapped_indices,
)
from jax._src.fork.checks.context import Context, Mode, Result
from jax._src.fork.checks.errors import Enabled
from jax._src.lax import lax

Feeds = tuple[int | None, ...] | None  # See `Flow.finish`.

# For a primitive with no rule of its own, by the type of its shape. The rule of `Opaque` also
# serves one that has no shape. Each is called as `rule(primitive, shape, ctx, error, ...)`.
default_rules: dict[type, Callable[..., Result]] = {}


def _apply(ctx: Context, error: checkify.Error, enabled: Enabled, eqn: core.JaxprEqn,
           operands: Sequence[Any]) -> Result:
  primitive = eqn.primitive
  if rule := checkify.error_checks.get(primitive):
    return rule(ctx, error, enabled, *operands, **eqn.params)
  if Mode.REPEAT in ctx.mode and not eqn.outvars and any(map(arrays.is_print, eqn.effects)):
    return error, []
  if primitive in safe.REASONS:
    return error, safe.bind(ctx.flow, primitive, operands, eqn.params)
  shape = structure.of(primitive, eqn.params)
  default = default_rules.get(type(shape), default_rules[structure.Opaque])
  return default(primitive, shape, ctx, error, enabled, *operands, **eqn.params)


def evaluate(mode: Mode, enabled: Enabled, jaxpr: core.Jaxpr, args: Sequence[Any],
             facts: Sequence[nan_flow.Facts] = (), feeds: Feeds = None
             ) -> tuple[checkify.Error, list[Any], nan_flow.Summary]:
  """Runs `jaxpr` from an empty error. `facts` are those of `args`."""
  ctx, error = Context(mode), checkify.init_error
  for x, known in zip(args, facts):
    ctx.flow.learn(x, known)
  variables: dict[int, core.Var] = {}  # Of the values that a screening may test.

  def step(eqn: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    nonlocal error
    with jaxprs.context(eqn):
      before = error
      error, out = _apply(ctx, error, enabled, eqn, operands)
      outs = out if eqn.primitive.multiple_results else [out]
      if (not ctx.screening and checkify.NaNError in enabled and arrays.sends_along(eqn)
          and devices.are_several()):
        error = devices.after_collective(error, before, operands, outs)
    if ctx.screening:
      variables.update(zip(map(id, outs), eqn.outvars))
      booleans.pass_on(ctx.flow, eqn, operands, outs)
    elif checkify.OOBError in enabled:
      wrapped_indices.pass_on(ctx.flow, eqn, operands, outs)
    return outs

  outs = jaxprs.evaluate(jaxpr, args, step, release=True)
  untested, summary = ctx.flow.finish(args, outs, feeds)
  for x, condition in untested:
    failed = arrays.has_nan(x)
    failed = failed if condition is None else lax.bitwise_and(failed, condition)
    error = errors.assert_func(ctx, error, failed, blame.for_nan_in(jaxpr, variables.get(id(x))))
  return error, outs, summary


@dataclasses.dataclass(frozen=True)
class Checked:
  """A jaxpr that returns the original's outputs, and then the leaves of an error."""
  jaxpr: core.Jaxpr
  error_type: checkify.Error  # Its leaves are avals.
  summary: nan_flow.Summary

  @property
  def num_leaves(self) -> int:
    return len(self.jaxpr.outvars) - len(self.summary.facts)

  def split(self, results: Sequence[Any]) -> tuple[checkify.Error, list[Any]]:
    outs, leaves = util.split_list(results, [len(self.summary.facts)])
    return errors.from_leaves(self.error_type, leaves), outs

  def __call__(self, *args: Any) -> tuple[checkify.Error, list[Any]]:
    return self.split(core.jaxpr_as_fun(self.jaxpr)(*args))

  def finish(self, ctx: Context, error: checkify.Error, operands: Sequence[Any],
             results: Sequence[Any]) -> Result:
    """What a rule returns once it has called this jaxpr."""
    inner, outs = self.split(results)
    ctx.flow.follow(self.summary, operands, outs)
    return errors.absorb(ctx, error, inner, checkify.get_traceback()), outs


def stage(jaxpr: core.Jaxpr, run: Any) -> Checked:
  """Traces `run(args)`, which stands for `jaxpr` and returns what `evaluate` does."""
  found = []

  def flat(*args: Any) -> list[Any]:
    error, outs, summary = run(args)
    leaves, tree = tree_util.tree_flatten(error)
    found.append((tree, summary))
    return [*outs, *leaves]

  checked = jaxprs.trace_like(jaxpr, flat)
  (tree, summary), = found
  error_type = tree_util.tree_unflatten(tree, checked.out_avals[len(jaxpr.outvars):])
  return Checked(checked, error_type, summary)


@util.weakref_lru_cache
def _checked(jaxpr: core.Jaxpr, mode: Mode, enabled: Enabled, facts: tuple[nan_flow.Facts, ...],
             feeds: Feeds) -> Checked:
  return stage(jaxpr, lambda args: evaluate(mode, enabled, jaxpr, args, facts, feeds))


def checked(jaxpr: core.Jaxpr, mode: Mode, enabled: Enabled, facts: Sequence[nan_flow.Facts] = (),
            feeds: Feeds = None) -> Checked:
  return _checked(jaxpr, mode & ~Mode.DELEGATE, frozenset(enabled), tuple(facts), feeds)


def checked_call(ctx: Context, enabled: Enabled, jaxpr: core.Jaxpr,
                 operands: Sequence[Any]) -> Checked:
  """For a jaxpr that runs once, on `operands`, and whose outputs go to the caller."""
  return checked(jaxpr, ctx.mode, enabled, [ctx.flow.facts(x) for x in operands],
                 (None,) * len(jaxpr.outvars))


def inline(ctx: Context, error: checkify.Error, enabled: Enabled, jaxpr: core.Jaxpr,
           operands: Sequence[Any]) -> Result:
  inner, outs, summary = evaluate(ctx.mode, enabled, jaxpr, operands,
                                  [ctx.flow.facts(x) for x in operands],
                                  (None,) * len(jaxpr.outvars))
  ctx.flow.follow(summary, operands, outs)
  return errors.absorb(ctx, error, inner, checkify.get_traceback()), outs


def without_checks(jaxpr: core.Jaxpr) -> core.Jaxpr:
  return checked(jaxpr, Mode.EXACT, ()).jaxpr if tracing.has_user_checks(jaxpr) else jaxpr


def has_nothing_to_check(enabled: Enabled, *jaxprs: core.Jaxpr) -> bool:
  return (tracing.level(enabled) == tracing.Checks.USER
          and not any(map(tracing.has_user_checks, jaxprs)))
