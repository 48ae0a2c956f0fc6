"""`entr`, `kl_div` and the Box-Cox transforms.

  jax.grad(boxcox, argnums=1)(2., 0.)  # log(2) ** 2 / 2; stock's is 0
"""

import functools

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.pointwise import Formula, pointwise
from jax._src.fork.numerics.kernels.selection import where
from jax._src.fork.numerics.kernels.series import NEAR, exprel, log1p_excess
from jax._src.fork.numerics.kernels.wrapping import in_place_of
from jax._src.typing import Array


def entr_flat_below_zero(stock: Formula) -> Formula:
  return in_place_of(stock, lambda x: where(x < 0, -np.inf, stock(where(x < 0, 1, x))))


def kl_div_with_series(stock: Formula) -> Formula:
  """Where p is near q, stock's series stops at the digits of float32."""
  def kl_div(p: Array, q: Array) -> Array:
    near = (q > (1 - NEAR) * p) & (q < (1 + NEAR) * p)
    base = where(near, p, 1)
    return where(near, 0 - log1p_excess(where(near, q, 1) - base, base), stock(p, q))

  return in_place_of(stock, kl_div, on_complex=stock)


def _box_cox(log_x: Array, lmbda: Array) -> Array:
  endless = jnp.isinf(log_x) & ~jnp.isnan(lmbda)
  safe = where(endless, 0, log_x)
  power = lmbda * safe
  near = jnp.abs(power) < NEAR
  result = where(near, safe * exprel(where(near, power, 0)),
                 lax.expm1(power) / where(near, 1, lmbda))
  bounded = endless & (lax.sign(lmbda) * lax.sign(log_x) < 0)
  limit = where(bounded, -1 / where(bounded, lmbda, 1), lax.stop_gradient(log_x))
  return where(endless, limit, result)


def _smooth_in_lmbda(stock: Formula, log: Formula, shift: int) -> Formula:
  def slope(_: Array, x: Array, lmbda: Array) -> Array:
    linear = (x + shift == 0) & (lmbda == 1)  # 0 ** 0
    return lax.exp((lmbda - 1) * log(where(linear, 1 - shift, x)))

  formula = pointwise(lambda x, lmbda: _box_cox(log(x), lmbda), slope)
  return in_place_of(stock, formula, on_complex=stock)


boxcox_smooth_in_lmbda = functools.partial(_smooth_in_lmbda, log=lax.log, shift=0)
boxcox1p_smooth_in_lmbda = functools.partial(_smooth_in_lmbda, log=lax.log1p, shift=1)
