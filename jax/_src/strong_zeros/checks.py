"""checkify reports of a twin what it would of the original, but not what a zero mends.

  checkify.checkify(pull_back_of_log_at_zero, checkify.div_checks)(0.)  # Quiet.
  checkify.checkify(pull_back_of_log_at_zero, checkify.div_checks)(1.)  # division by zero
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import checkify, core, lax, traceback_util
from jax._src.checkify_rules import division, nans, probes, strict
from jax._src.checkify_rules.errors import Enabled
from jax._src.checkify_rules.interpreter import Context, Result
from jax._src.strong_zeros import rewrite, twins  # noqa: F401 (it defines them)

traceback_util.register_exclusion(__file__)


def _rule(original: core.Primitive, ctx: Context, error: checkify.Error, enabled: Enabled, /,
          *operands: Any, **params: Any) -> Result:
  twin = rewrite.twins[original].primitive
  out = twin.bind(*operands, **params)
  if original is lax.div_p and checkify.DivisionByZeroError in enabled and probes.inexact([out]):
    x, y = operands
    error = division.check_divisor(ctx, error, enabled, y, where=lax.ne(x, probes.scalar(x, 0)))
  error = nans.check(ctx, error, enabled, twin.name, [out])
  return strict.check_infs(ctx, error, enabled, twin.name, operands, [out],
                           elementwise=original in nans.PARTIAL), out

for _original, (_twin, _) in rewrite.twins.items():
  checkify.error_checks[_twin] = functools.partial(_rule, _original)
