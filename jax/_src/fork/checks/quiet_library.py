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
from jax._src import checkify, config, core, dtypes, scipy, util
from jax._src import numpy as jnp
from jax._src.fork.checks import arrays, errors, interpreter, library_marks, nan_flow, strict
from jax._src.fork.checks.context import Context, Mode
from jax._src.fork.checks.errors import Enabled
from jax._src.lax import lax
from jax._src.numpy import lax_numpy, reductions, ufuncs
from jax._src.random import core as random

# By file, the jitted functions that are judged so. None means all. The manifest watches each name.
_JUDGED_BY_RESULT = {
    random.__file__: None,
    library_marks.__file__: None,
    lax_numpy.__file__: {"_interp", "gcd", "isclose", "lcm"},
    reductions.__file__: {"_nanvar"},
    ufuncs.__file__: {"floor_divide", "fmod", "frexp", "ldexp", "modf", "remainder", "sinc"},
    # These two modules are not imported unless a program uses them.
    os.path.join(*scipy.__path__, "linalg.py"): {"_calc_P_Q"},
    os.path.join(*scipy.__path__, "ndimage.py"): {"_map_coordinates"},
}
# An integer result cannot show their division by zero, so that always counts.
_DIVISIONS = ("remainder", "fmod", "floor_divide")


def _quotient(x: Any, y: Any) -> Any:
  return jnp.divide(strict.to_float(x), strict.to_float(jnp.where(y == 0, 1, y)))

# Those whose integer result can wrap, each with its value in floats.
_ESTIMATES = {
    "floor_divide": _quotient,
    "lcm": lambda x, y: abs(_quotient(x, lax_numpy.gcd(x, y)) * strict.to_float(y)),
}


def _name_if_judged(jaxpr: core.Jaxpr) -> str | None:
  info = jaxpr.debug_info
  names = _JUDGED_BY_RESULT.get(info.func_filename or "", ())
  return info.func_name if names is None or info.func_name in names else None


def _shows(category: Any, outs: Sequence[Any]) -> Any:
  if category is checkify.NaNError:
    return arrays.either(map(arrays.has_nan, outs))
  if category is strict.InfError:
    return arrays.either(arrays.any_of(arrays.is_inf(y)) for y in outs)
  return arrays.either(arrays.any_of(lax.bitwise_not(arrays.is_finite(y))) for y in outs)


@util.weakref_lru_cache
def _judged(jaxpr: core.Jaxpr, name: str, mode: Mode, enabled: Enabled) -> interpreter.Checked:
  returns_floats = any(dtypes.issubdtype(aval.dtype, np.inexact) for aval in jaxpr.out_avals)
  # A function with a mark may call the user's code, whose indices still count.
  always: set[Any] = set(checkify.user_checks)
  if jaxpr.debug_info.func_filename == library_marks.__file__:
    always |= checkify.index_checks
  if name in _DIVISIONS and not returns_floats:
    always |= checkify.div_checks
  can_show = (checkify.float_checks | strict.inf_checks) - always
  inside = frozenset(enabled) & (always | (can_show if returns_floats else set()))

  def run(args: Sequence[Any]) -> tuple[checkify.Error, list[Any], nan_flow.Summary]:
    ctx, error = Context(mode), checkify.init_error
    inner, outs, summary = interpreter.evaluate(mode, inside, jaxpr, args,
                                                [nan_flow.Facts.MASK] * len(args))
    # Differentiation may have split the function, and its parts have other arguments.
    if (name in _ESTIMATES and strict.IntegerOverflowError in enabled
        and jaxpr.debug_info.arg_names == ("x1", "x2")
        and [arrays.is_kind(y, np.signedinteger) for y in outs] == [True]):
      # The function may have been traced under laxer settings than these.
      with (config.numpy_dtype_promotion("standard"), config.numpy_rank_promotion("allow"),
            config.enable_x64(jaxpr.out_avals[0].dtype == np.int64)):
        error = strict.check_against(ctx, error, name, outs[0], _ESTIMATES[name](*args))
    floats = arrays.inexact(outs)
    shown = {effect: _shows(effect.error_type, floats) if floats else np.False_
             for effect in inner._pred if effect.error_type in can_show}
    inner = inner._replace(_pred=inner._pred | {
        effect: lax.bitwise_and(inner._pred[effect], mask) for effect, mask in shown.items()})
    summary = nan_flow.Summary((0,) * len(args),
                           tuple(facts & nan_flow.Facts.CLEAN for facts in summary.facts), 0)
    return errors.absorb(ctx, error, inner), outs, summary
  return interpreter.stage(jaxpr, run)


def checked_call(ctx: Context, enabled: Enabled, jaxpr: core.Jaxpr) -> interpreter.Checked | None:
  """The checked body of a jit, or None if it is checked like any other code."""
  if (name := _name_if_judged(jaxpr)) is None:
    return None
  return _judged(jaxpr, name, ctx.mode & ~Mode.DELEGATE, frozenset(enabled))
