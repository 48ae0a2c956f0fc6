"""Library functions that are judged by their result.

A rejection sampler runs every algorithm on every lane and keeps the valid draws, and
`nanvar` is meant to be given NaNs. An error inside such a function counts only if the
result shows it:

  jax.random.binomial(key, 9, 0.)         # Quiet.
  jnp.nanvar(jnp.array([1, jnp.inf, 3]))  # NaN, and reported where it was made.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import checkify, core, dtypes, traceback_util, util
from jax._src.checkify_rules import division, errors, flow, interpreter, probes, strict
from jax._src.checkify_rules.errors import Enabled
from jax._src.checkify_rules.interpreter import Checked, Context, Mode
from jax._src.lax import lax

traceback_util.register_exclusion(__file__)

_SOURCE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep

# By file under jax/_src, the jitted functions that are judged so. None means all.
_JUDGED_BY_RESULT = {
    "random/core.py": None,
    "numpy/lax_numpy.py": {"isclose"},
    "numpy/reductions.py": {"_nanvar"},
    "numpy/ufuncs.py": {"remainder", "fmod", "floor_divide"},
}
# Their integer results do not show a zero divisor, so it is checked on entry.
_DIVISIONS = ("remainder", "fmod", "floor_divide")


def _name_if_judged(jaxpr: core.Jaxpr) -> str | None:
  info = jaxpr.debug_info
  path = (info.func_filename or "").removeprefix(_SOURCE_FOLDER).replace(os.sep, "/")
  names = _JUDGED_BY_RESULT.get(path, ())
  return info.func_name if names is None or info.func_name in names else None


def _shows(category: Any, outs: Sequence[Any]) -> Any:
  if category is checkify.NaNError:
    return probes.either(map(probes.has_nan, outs))
  if category is strict.InfError:
    return probes.either(probes.any_of(probes.is_inf(y)) for y in outs)
  return probes.either(probes.any_of(lax.bitwise_not(probes.is_finite(y))) for y in outs)


@util.weakref_lru_cache
def _judged(jaxpr: core.Jaxpr, name: str, mode: Mode, enabled: frozenset[Any]) -> Checked:
  can_show = {checkify.NaNError, checkify.DivisionByZeroError, strict.InfError}
  returns_floats = any(dtypes.issubdtype(aval.dtype, np.inexact) for aval in jaxpr.out_avals)
  inside = enabled & (can_show if returns_floats else set())

  def run(args: Sequence[Any]) -> tuple[checkify.Error, list[Any], flow.Summary]:
    ctx, error = Context(mode), checkify.init_error
    if name in _DIVISIONS and len(args) == 2:
      error = division.check_divisor(ctx, error, enabled, args[1])
    inner, outs, _ = interpreter.evaluate(mode & ~Mode.SCREEN, inside, jaxpr, args)
    floats = probes.inexact(outs)
    # A screening reads only the results, and leaves the exact checks as dead code.
    shown = {effect: _shows(effect.error_type, floats) for effect in inner._pred if floats}
    inner = errors.only(inner, shown.__contains__)._replace(_pred={
        effect: mask if ctx.screening else lax.bitwise_and(inner._pred[effect], mask)
        for effect, mask in shown.items()})
    summary = flow.Summary((0,) * len(args), (flow.Facts.NONE,) * len(outs), 0)
    return errors.absorb(ctx, error, inner), outs, summary
  return interpreter.stage(jaxpr, run)


def checked_call(ctx: Context, enabled: Enabled, jaxpr: core.Jaxpr,
                 operands: Sequence[Any]) -> Checked | None:
  """The checked body of a jit, or None if it is checked like any other code."""
  if (name := _name_if_judged(jaxpr)) is None:
    return None
  return _judged(jaxpr, name, ctx.mode & ~Mode.DELEGATE, frozenset(enabled))
