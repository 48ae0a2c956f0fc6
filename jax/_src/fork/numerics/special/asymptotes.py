"""Functions whose formulas cancel or overflow far out, where a series in 1 / x does not.

  jax.grad(i0e)(1e6)  # -2e-10; stock's float32 has no digit left
"""

import functools
import math
from typing import Any

import numpy as np
from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.numerics.kernels.elementary import largest
from jax._src.fork.numerics.kernels.pointwise import Formula, derivative, pointwise
from jax._src.fork.numerics.kernels.selection import where
from jax._src.fork.numerics.kernels.series import bessel_asymptote, by_precision, horner
from jax._src.fork.numerics.kernels.wrapping import compiled_with_slope, in_place_of
from jax._src.numpy.util import promote_args_complex
from jax._src.numpy.vectorize import vectorize
from jax._src.typing import Array, ArrayLike

_ODD_FACTORIALS = [float(math.prod(range(1, 2 * k, 2))) for k in range(15)]  # 1, 1, 3, 15, ...


def dawsn_with_far_slope(stock: Formula) -> Formula:
  """Far out, the slope 1 - 2 x dawsn(x) cancels."""
  def slope(answer: Array, x: Array) -> Array:
    far = jnp.abs(x) > by_precision(x, 5, 12)
    series = -horner(lax.square(1 / where(far, x, 12)) / 2, [0, *_ODD_FACTORIALS[1:]])
    return where(far, series, 1 - 2 * where(far, 0, x) * answer)

  def dawsn(x: Array) -> Array:
    near = jnp.abs(x) < 1e-10  # Stock divides by the square.
    return where(near, x, stock(where(near, 1, x)))

  return in_place_of(stock, pointwise(dawsn, slope), strong=True)


def curvature_of_arrays(slope: custom_jvp[Array]) -> custom_jvp[Array]:
  """Stock's rule for the slope of erfcx takes only scalars."""
  stock_rule: Any = slope.jvp
  each = vectorize(lambda x, answer, *tangents: stock_rule((x, answer), tangents))
  slope.defjvp(lambda primals, tangents: each(*primals, *tangents))
  return slope


def wofz_with_far_series(stock: Formula) -> Formula:
  """Stock takes exp(-z * z) in the upper half-plane too, where it overflows."""
  @api.jit
  def compiled(z: Array) -> Array:
    size = jnp.maximum(jnp.abs(z.real), jnp.abs(z.imag))
    decays = (z.imag >= 0) | (jnp.isinf(z.real) & jnp.isfinite(z.imag))
    far, endless = decays & (size > by_precision(size, 9, 26)), size == np.inf
    inverse = 1 / where(far & ~endless, z, 9)
    series = jnp.polyval(jnp.array(_ODD_FACTORIALS[8::-1], z.dtype), inverse * inverse / 2)
    return where(far, where(endless, 0, 1j / math.sqrt(math.pi) * inverse * series),
                 stock(where(far, 0, z)))

  @functools.wraps(stock)
  def wofz(z: ArrayLike) -> Array:
    return compiled(*promote_args_complex("wofz", z))

  return wofz


def _bessel_with_far_slope(stock: Formula, order: int) -> Formula:
  """The slopes of i0e and i1e are differences of the two, which meet far out."""
  slopes = -bessel_asymptote(order, 19) * (np.arange(19) + .5)

  def slope(_: Array, x: Array) -> Array:
    far = jnp.abs(x) > by_precision(x, 12, 30)
    size = where(far, jnp.abs(x), 30)
    series = lax.rsqrt(size) / size * horner(1 / size, slopes[:by_precision(x, 12, 19)].tolist())
    return where(far, where((x < 0) & (order == 0), -series, series),
                 derivative(stock, 0)(where(far, 1, x)))

  return compiled_with_slope(stock, slope)


i0e_with_far_slope = functools.partial(_bessel_with_far_slope, order=0)
i1e_with_far_slope = functools.partial(_bessel_with_far_slope, order=1)


def expi_without_overflow(stock: Formula) -> Formula:
  """exp(x) overflows before exp(x) / x does."""
  def expi(x: Array) -> Array:
    far = (x > math.log(largest(x)) - 1) & (x < np.inf)
    high = where(far, x, 1)
    series = horner(1 / high, [0, *(math.exp(8) * math.factorial(k) for k in range(9))])
    return where(far, lax.exp(high - 8) * series, stock(where(far, 64, x)))

  return expi
