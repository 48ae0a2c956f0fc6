"""Evaluates a jaxpr with a check on each equation that can fail."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any

from jax._src import checkify, core, source_info_util, tree_util, util
from jax._src.fork.checks import arrays, blame, booleans, devices, errors, nan_flow, tracing
from jax._src.fork.checks.errors import Enabled
from jax._src.lax import lax

Result = tuple["checkify.Error", Any]
Feeds = tuple[int | None, ...] | None  # See `Flow.finish`.


class Mode(enum.Flag):
  EXACT = 0
  SCREEN = enum.auto()  # Find which kinds of check fail, but not exactly where or on what.
  REPEAT = enum.auto()  # The code also runs elsewhere, so it must not print.
  DELEGATE = enum.auto()  # Exact here, but each jit may screen and replay itself.


class Context(checkify.CheckifyContext):
  """The state of one jaxpr's evaluation."""

  def __init__(self, mode: Mode):
    super().__init__()
    self.mode = mode
    self.screening = Mode.SCREEN in mode
    self.flow = nan_flow.Flow(self.screening)


def _apply(ctx: Context, error: checkify.Error, enabled: Enabled, eqn: core.JaxprEqn,
           operands: Sequence[Any]) -> Result:
  from jax._src.fork.checks import calls, safe  # They import this module.

  primitive = eqn.primitive
  if rule := checkify.error_checks.get(primitive):
    return rule(ctx, error, enabled, *operands, **eqn.params)
  if Mode.REPEAT in ctx.mode and not eqn.outvars and any(map(arrays.is_print, eqn.effects)):
    return error, []
  if primitive.name in safe.REASONS:
    return error, safe.bind(ctx, primitive, operands, eqn.params)
  return calls.unknown_rule(primitive, ctx, error, enabled, *operands, **eqn.params)


def evaluate(mode: Mode, enabled: Enabled, jaxpr: core.Jaxpr, args: Sequence[Any],
             facts: Sequence[nan_flow.Facts] = (), feeds: Feeds = None
             ) -> tuple[checkify.Error, list[Any], nan_flow.Summary]:
  """Runs `jaxpr` from an empty error. `facts` are those of `args`."""
  ctx, error = Context(mode), checkify.init_error
  for x, known in zip(args, facts):
    ctx.flow.learn(x, known)
  values = dict(zip(jaxpr.all_invars, [*jaxpr.consts, *args], strict=True))
  last_used = core.last_used(jaxpr)
  variables: dict[int, core.Var] = {}  # Of the values that a screening may test.

  def read(atoms: Sequence[core.Atom]) -> list[Any]:
    return [x.val if isinstance(x, core.Literal) else values[x] for x in atoms]

  for eqn in jaxpr.eqns:
    scope = source_info_util.current_name_stack() + eqn.source_info.name_stack
    with eqn.ctx.manager, source_info_util.user_context(eqn.source_info.traceback,
                                                        name_stack=scope):
      before, operands = error, read(eqn.invars)
      error, out = _apply(ctx, error, enabled, eqn, operands)
      outs = out if eqn.primitive.multiple_results else [out]
      if not ctx.screening and checkify.NaNError in enabled and arrays.sends_along(eqn):
        error = devices.after_collective(error, before, operands, outs)
    values.update(zip(eqn.outvars, outs, strict=True))
    if ctx.screening:
      variables.update(zip(map(id, outs), eqn.outvars))
      booleans.pass_on(ctx.flow, eqn, operands, outs)
    core.clean_up_dead_vars(eqn, values, last_used)

  outs = read(jaxpr.outvars)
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
             results: Sequence[Any], **options: Any) -> Result:
    """What a rule returns once it has called this jaxpr. `options` are for `Flow.follow`."""
    inner, outs = self.split(results)
    ctx.flow.follow(self.summary, operands, outs, **options)
    return errors.absorb(ctx, error, inner, checkify.get_traceback()), outs


def stage(jaxpr: core.Jaxpr, run: Any) -> Checked:
  """Traces `run(args)`, which stands for `jaxpr` and returns what `evaluate` does."""
  found = []

  def flat(*args: Any) -> list[Any]:
    error, outs, summary = run(args)
    leaves, tree = tree_util.tree_flatten(error)
    found.append((tree, summary))
    return [*outs, *leaves]

  checked = arrays.trace_like(jaxpr, flat)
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
