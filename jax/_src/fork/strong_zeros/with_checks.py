"""checkify reports of a twin what it would of the original, but not what a zero mends.

  checkify.checkify(pull_back_of_log_at_zero, checkify.div_checks)(0.)  # Quiet.
  checkify.checkify(pull_back_of_log_at_zero, checkify.div_checks)(1.)  # division by zero
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import checkify, core, lax
from jax._src.fork.checks import arrays, division, nans, strict
from jax._src.fork.checks.errors import Enabled
from jax._src.fork.checks.interpreter import Context, Result
from jax._src.fork.strong_zeros import primitives, rewrite  # noqa: F401 (it defines them)


def _rule(original: core.Primitive, ctx: Context, error: checkify.Error, enabled: Enabled, /,
          *operands: Any, **params: Any) -> Result:
  twin = rewrite.twins[original].primitive
  out = twin.bind(*operands, **params)
  if original is lax.div_p and checkify.DivisionByZeroError in enabled and arrays.inexact([out]):
    x, y = operands
    error = division.check_divisor(ctx, error, enabled, y, where=lax.ne(x, arrays.scalar(x, 0)))
  error = nans.check(ctx, error, enabled, twin.name, [out])
  return strict.check_infs(ctx, error, enabled, twin.name, operands, [out],
                           elementwise=original in nans.PARTIAL), out

for _original, (_twin, _) in rewrite.twins.items():
  checkify.error_checks[_twin] = functools.partial(_rule, _original)
