"""Evaluates a stored jaxpr on operands that vary differently from those it was traced with.

  jaxpr = jax.make_jaxpr(f)(replicated)
  jax.core.eval_jaxpr(jaxpr, jaxpr.consts, varying)

Each device computes the jaxpr on its own operands.
"""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import config, core, dtypes, util
from jax._src.fork.base import hooks, jaxprs, pickling, structure, vma
from jax._src.fork.varying import sums


def _evaluate(jaxpr: core.Jaxpr, consts: Sequence[Any], *args: Any, **options: Any) -> list[Any]:
  from jax._src.fork.varying import fallback, retype  # `jax.core` loads too early.

  values, variables = [*consts, *args], jaxpr.all_invars
  differs = len(values) == len(variables) and any(
      vma.of(x) != vma.of_type(var.aval) for x, var in zip(values, variables))
  if widens := differs and fallback.use_sound_type("eval_jaxpr"):
    lost = vma.union(vma.of_type(var.aval) for var in variables) - vma.of_tree(values)
    jaxpr = _at_types(jaxpr, tuple(map(core.typeof, values)))
    if fallback.is_in_plain_body():  # The warning's remedies are no use to a library's user.
      _warn_of_stale_axes(jaxpr, lost)
    consts, args = jaxpr.consts, tuple(values)
  with fallback.marking("eval_jaxpr" if widens else None), vma.tagged(vma.STORED):
    results = core.eval_jaxpr(jaxpr, consts, *args, **options)
  # A caller that checks its operands by their shapes does not know that there are other devices.
  if any(fallback.comparisons()):
    return retype.doubted(jaxpr, results, sums.implicit_sums(jaxpr))
  return results


def _warn_of_stale_axes(jaxpr: core.Jaxpr, lost: vma.Axes) -> None:
  """A cast that the trace left in the jaxpr looks just like one that was written."""
  kept = vma.union(vma.of_type(aval) for aval in jaxpr.out_avals if vma.of_type(aval)
                   and dtypes.issubdtype(aval.dtype, np.inexact))
  if axes := vma.ordered(lost & kept - vma.named_in(jaxpr.effects)):
    hooks.warn(
        f"Inside shard_map, a jaxpr that was traced with operands that vary over {axes} is "
        "evaluated on replicated ones. Its result still varies, so a gradient of it that is taken "
        "in the body adds up all devices' copies. Trace it with replicated operands, or apply "
        f"jax.lax.pcast(..., {axes}, to='varying') to these.")


@util.weakref_lru_cache
def _at_types(jaxpr: core.Jaxpr, avals: tuple[core.AbstractValue, ...]) -> core.Jaxpr:
  """Kept, since a library may evaluate and differentiate one jaxpr many times."""
  from jax._src.fork.varying import refs, retype
  from jax._src.state import discharge

  if refs.creates_replicated(jaxpr, vma.union(map(vma.of_type, avals))):
    jaxpr = discharge.discharge_state(jaxpr, should_discharge=False, lower=False)
  run = lambda *values: retype.replay(jaxpr, values, prepare=_make_up_for_lost_axes)
  return jaxprs.trace_like(jaxpr, run, avals)


def _make_up_for_lost_axes(eqn: core.JaxprEqn, operands: list[Any]) -> list[Any]:
  """Casts operands that vary less than they did, as far as the equation needs it."""
  traced = [vma.of_type(var.aval) for var in eqn.invars]
  if not (eqn.effects or structure.of(eqn.primitive, eqn.params)):
    present = vma.union(map(vma.of, operands))
    traced = [axes & present for axes in traced]
  return list(map(vma.vary, operands, traced))


@functools.wraps(core.eval_jaxpr)
def eval_jaxpr(jaxpr: core.Jaxpr, consts: Sequence[Any], *args: Any, **options: Any) -> list[Any]:
  return (_evaluate if vma.automatic() else core.eval_jaxpr)(jaxpr, consts, *args, **options)

eval_jaxpr.__module__ = "jax.core"  # Where pickle finds it.


def _call(jaxpr: core.Jaxpr, *args: Any) -> list[Any]:
  if not vma.automatic():
    return core.jaxpr_as_fun(jaxpr)(*args)
  with config.debug_nans(False):  # As stock does.
    return _evaluate(jaxpr, jaxpr.consts, *args)

jaxpr_as_fun = util.curry(pickling.stored_as(
    functools.partial(pkgutil.resolve_name, "jax.extend.core:jaxpr_as_fun.__wrapped__"), _call,
    like=core.jaxpr_as_fun.__wrapped__))
