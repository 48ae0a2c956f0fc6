"""Prepares library functions for checks. Outside checkify they are unchanged."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax._src import api
from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.fork.checks import arrays, tracing
from jax._src.lax import lax
from jax._src.typing import Array


def judged_by_result(stock: Function) -> Function:
  """Gives a function a jit of its own, by which `quiet_library` knows it."""
  @functools.wraps(stock)
  def marked(*args: Any, **kwargs: Any) -> Any:
    if tracing.checks.value != tracing.Checks.AUTOMATIC:
      return stock(*args, **kwargs)

    def judged() -> Any:
      return stock(*args, **kwargs)
    return api.jit(judged)()
  return marked


def showing_zero_divisor(stock: Function) -> Function:
  """An integer remainder replaces a divisor of 0 by 1 before any check can see it."""
  def wrap(stock: Function) -> Function:
    @functools.wraps(stock)
    def remainder(x1: Any, x2: Any, /) -> Array:
      out = stock(x1, x2)
      if tracing.checks.value != tracing.Checks.AUTOMATIC or not arrays.is_kind(out, np.integer):
        return out
      from jax._src.numpy import util  # It imports this module.

      _, divisor = util.promote_args_numeric(stock.__name__, x1, x2)
      return lax.add(out, lax.rem(lax.full_like(divisor, 0), divisor))  # This adds 0.
    return remainder
  return inside_its_jit(wrap, stock)


def without_idle_products(stock: Function) -> Function:
  """Integer `power` by squaring, where each product is part of the result.

  Stock squares its base six times whatever the exponent, so `3 ** 2` overflows on the side.
  """
  @functools.wraps(stock)
  def power(base: Array, exponent: Array) -> Array:
    if tracing.checks.value != tracing.Checks.AUTOMATIC:
      return stock(base, exponent)
    from jax._src.numpy import util  # It imports this module.

    where = util._where
    zero, one = (arrays.scalar(exponent, n) for n in (0, 1))
    ones = lax.full_like(base, 1)
    result = where(lax.bitwise_and(lax.eq(base, zero), lax.ne(exponent, zero)), base, ones)
    bits = lax.bitwise_and(exponent, arrays.scalar(exponent, 63))  # Stock reads only these.
    for _ in range(6):
      result = lax.mul(result, where(lax.bitwise_and(bits, one), base, ones))
      bits = lax.shift_right_logical(bits, one)
      base = lax.mul(base, where(bits, base, ones))
    return result
  return power
