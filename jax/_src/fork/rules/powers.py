"""Whole powers have derivatives of every order at 0.

  jax.hessian(lambda x: (x ** jnp.arange(3)).sum())(0.)  # 2; stock's is NaN
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import dtypes
from jax._src.fork.base import hooks
from jax._src.typing import Array, ArrayLike

Rule = Callable[..., Any]


def _slope_of_whole_power(x: Array, n: Array) -> Array:
  """n x ** (n - 1). The exponent stays an integer and stops at 0, so this holds to any order."""
  from jax._src.lax import lax  # It imports this module.

  if dtypes.iinfo(dtypes.dtype(n)).bits < 32:
    n = lax.convert_element_type(n, np.int32)
  stays = lax.bitwise_or(lax.eq(n, lax._const(n, 0)),
                         lax.eq(n, lax._const(n, dtypes.iinfo(dtypes.dtype(n)).min)))
  lower = lax.select(stays, n, lax.sub(n, lax._const(n, 1)))
  return lax.mul(lax.convert_element_type(n, dtypes.dtype(x)), lax.pow(x, lower))


def keeping_integer_exponent(stock: Rule) -> Rule:
  """Stock's slope has a float exponent, so that its own slope at 0 is 0 * 0 ** -1."""
  def rule(tangent: Array, out: Array, x: Array, y: Array) -> Array:
    from jax._src.lax import lax

    if not dtypes.issubdtype(dtypes.dtype(y), np.integer):
      return stock(tangent, out, x, y)
    return lax.mul(tangent, _slope_of_whole_power(x, y))

  return rule


def vander_by_whole_powers(stock: Rule) -> Rule:
  """Stock's exponents are floats, so the slope of the constant column is NaN at 0."""
  return hooks.inside_its_jit(_with_whole_powers, stock)


def _with_whole_powers(stock: Rule) -> Rule:
  from jax._src.custom_derivatives import custom_jvp
  from jax._src.lax import lax
  from jax._src.numpy import util

  @functools.partial(custom_jvp, nondiff_argnums=(1, 2))
  def powers(x: Array, columns: int | None, increasing: bool) -> Array:
    return stock(x, columns, increasing)

  @powers.defjvp
  def rule(columns: int | None, increasing: bool, primals: tuple[Array],
           tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    out = powers(x, columns, increasing)
    n = lax.broadcasted_iota(np.int32, (1, out.shape[1]), 1)
    slopes = _slope_of_whole_power(x[:, None], n if increasing else n[:, ::-1])
    return out, tangent[:, None] * slopes

  @functools.wraps(stock)
  def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    x = util.ensure_arraylike("vander", x)
    return (powers if dtypes.issubdtype(x.dtype, np.inexact) else stock)(x, N, increasing)

  return vander
