"""If a result holds a NaN that was made inside, there is an error.

XLA may compute a value once for its test and again for its use, and round the two
differently. So the very arrays that are returned are tested too, behind a barrier.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import checkify, core
from jax._src.fork.checks import arrays, blame, errors, nan_flow
from jax._src.fork.checks.context import Context, Mode
from jax._src.fork.checks.nan_flow import Facts
from jax._src.lax import lax
from jax._src.lax.control_flow import conditionals


def check(error: checkify.Error, jaxpr: core.Jaxpr, args: Sequence[Any], outs: Sequence[Any],
          summary: nan_flow.Summary) -> tuple[checkify.Error, list[Any]]:
  """Tests those `outs` of which it is known where a NaN could have come from."""
  ctx = Context(Mode.EXACT)
  ctx.advance(errors.count_codes(error))
  outs, given, pinned, mixed = list(outs), set(map(id, args)), {}, []
  for i, (y, atom, facts) in enumerate(zip(outs, jaxpr.outvars, summary.facts)):
    if (Facts.ACCOUNTED not in facts or not isinstance(atom, core.Var) or id(y) in given
        or not arrays.is_kind(y, np.inexact)):
      continue
    if id(y) not in pinned:
      pinned[id(y)] = y, lax.optimization_barrier(y) if isinstance(y, core.Tracer) else y
      failed = arrays.has_nan(pinned[id(y)][1])
      if Facts.CLEAN in facts:
        error = errors.assert_func(ctx, error, failed, blame.for_nan_in(jaxpr, atom))
      else:
        mixed.append((failed, atom))
    outs[i] = pinned[id(y)][1]
  if mixed:
    is_new = _none_given(args, arrays.either(failed for failed, _ in mixed))
    for failed, atom in mixed:
      error = errors.assert_func(ctx, error, lax.bitwise_and(failed, is_new),
                                 blame.for_nan_in(jaxpr, atom))
  return error, outs


def _none_given(args: Sequence[Any], needed: Any) -> Any:
  """Whether `args` are free of NaN. They may be large, so they are read only if `needed`."""
  given = list(map(lax.stop_gradient, arrays.inexact(args)))
  if not given:
    return np.True_
  return conditionals.cond(
      arrays.any_lane_p.bind(needed),
      lambda *xs: lax.bitwise_not(arrays.either(map(arrays.has_nan, xs))),
      lambda *xs: np.False_, *given)
