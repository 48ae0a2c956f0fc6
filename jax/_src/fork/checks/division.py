"""Division by zero, in each of its spellings: `x / 0`, `x % 0`, `0 ** -1` and `rsqrt(0)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import checkify, core
from jax._src.fork.checks import arrays, errors, nan_flow
from jax._src.fork.checks.context import Context
from jax._src.fork.checks.errors import Enabled
from jax._src.lax import lax


def check_divisor(ctx: Context, error: checkify.Error, enabled: Enabled,
                  divisor: Any, where: Any = None) -> checkify.Error:
  if (checkify.DivisionByZeroError not in enabled or not arrays.is_kind(divisor, np.number)
      or nan_flow.Facts.NONZERO in ctx.flow.facts(divisor)):
    return error
  zeros = lax.eq(divisor, arrays.scalar(divisor, 0))
  failed = arrays.any_of(zeros if where is None else lax.bitwise_and(zeros, where))
  return errors.assert_func(ctx, error, failed,
                            checkify.DivisionByZeroError(checkify.get_traceback()))


def check(ctx: Context, error: checkify.Error, enabled: Enabled,
          primitive: core.Primitive, operands: Sequence[Any],
          params: dict[str, Any]) -> checkify.Error:
  if checkify.DivisionByZeroError not in enabled or not all(
      arrays.is_kind(x, np.number) for x in operands):
    return error
  if primitive in (lax.div_p, lax.rem_p):
    return check_divisor(ctx, error, enabled, operands[1])
  if primitive is lax.rsqrt_p or (primitive is lax.integer_pow_p and params["y"] < 0):
    return check_divisor(ctx, error, enabled, operands[0])
  if primitive is lax.pow_p and nan_flow.Facts.NONNEGATIVE not in ctx.flow.facts(operands[1]):
    base, exponent = operands
    if arrays.is_kind(exponent, np.complexfloating):
      exponent = lax.real(exponent)
    return check_divisor(ctx, error, enabled, base, lax.lt(exponent, arrays.scalar(exponent, 0)))
  return error
