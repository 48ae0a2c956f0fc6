"""Transposes a linear solve in a part of its right-hand side, and refuses any other operand."""

from __future__ import annotations

import functools
from typing import Any

from jax._src import core, util
from jax._src.fork.base.hooks import Function
from jax._src.interpreters import ad


def with_known_zeros(stock: Function) -> Function:
  """A part of the right-hand side may be known, as zeros."""
  @functools.wraps(stock)
  def transpose(cotangent: Any, *args: Any, const_lengths: Any, **params: Any) -> Any:
    consts, b = util.split_list(args, [sum(const_lengths)])
    b = [x if ad.is_undefined_primal(x) else ad.UndefinedPrimal(core.typeof(x)) for x in b]
    return stock(cotangent, *consts, *b, const_lengths=const_lengths, **params)
  return transpose


def refusing_closures(stock: Function) -> Function:
  @functools.wraps(stock)
  def transpose(cotangent: Any, *args: Any, const_lengths: Any, **params: Any) -> Any:
    if any(map(ad.is_undefined_primal, args[:sum(const_lengths)])):
      raise NotImplementedError(
          "custom_linear_solve can be transposed only in `b`, but its matvec or its solvers close "
          "over a value that depends on the input. Compute a first guess or a tolerance inside the "
          "solver, from the right-hand side that it is given.")
    return stock(cotangent, *args, const_lengths=const_lengths, **params)
  return transpose
