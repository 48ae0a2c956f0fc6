"""Elementwise functions in their tails and at infinity.

  jax.hessian(jax.nn.softplus)(20.)    # 2e-9; stock's is 0
  jax.grad(jnp.logaddexp)(-inf, -inf)  # 0.5; stock's is NaN
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import dtypes
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.numerics.shardings import sharded_alike
from jax._src.lax import lax
from jax._src.typing import Array, ArrayLike

Rule = Callable[..., Array]


def _is_real(x: ArrayLike) -> bool:
  dtype = dtypes.dtype(x)
  return dtypes.issubdtype(dtype, np.floating) and dtypes.supports_inf(dtype)


def _is_infinite(x: Array) -> Array:
  return lax.eq(lax.abs(x), lax._const(x, np.inf))


def _where(mask: Array, x: Array, y: Array) -> Array:
  """`select`, for operands that broadcast."""
  from jax._src.numpy import util  # It imports this module's importer.
  return util._where(mask, x, y)


@custom_jvp
def logistic(x: Array) -> Array:
  """`lax.logistic`, whose own slope takes 1 - logistic(x) and so rounds to 0 on the right."""
  return lax.logistic(x)


logistic.defjvps(lambda g, ans, x: g * (ans * logistic(-x)))


def flat_at_infinite_base(stock: Rule) -> Rule:
  """The slope log(x) x ** y of an infinite x is 0 for a negative y, and not inf * 0."""
  def rule(g: Array, ans: Array, x: Array, y: Array) -> Array:
    if _is_real(x):
      x = _where(_is_infinite(x) & lax.eq(ans, lax._const(ans, 0)), lax._const(x, 1), x)
    return stock(g, ans, x, y)

  return rule


def with_accurate_curvature(stock: custom_jvp[Array]) -> Rule:
  """As `larger_of_two_infinities`, and with a curvature that is accurate in both tails."""
  stock_rule: Any = stock.jvp

  @stock.defjvp
  def rule(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (x1, x2), (t1, t2) = primals, tangents
    if not _is_real(x1):
      return stock_rule(primals, tangents)
    return stock(x1, x2), lax.add(lax.mul(t1, logistic(lax.sub(x1, x2))),
                                  lax.mul(t2, logistic(lax.sub(x2, x1))))

  return larger_of_two_infinities(stock)


def larger_of_two_infinities(stock: Rule) -> Rule:
  """Two infinities would be subtracted, or added. The answer is the larger."""
  @functools.wraps(stock, updated=())
  def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    x1, x2 = sharded_alike(lax.asarray(x1), lax.asarray(x2))
    if not _is_real(x1):
      return stock(x1, x2)
    both = _is_infinite(x1) & _is_infinite(x2)
    return _where(both, lax.max(x1, x2), stock(x1, _where(both, lax._const(x2, 0), x2)))

  return logaddexp
