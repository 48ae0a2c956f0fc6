"""Relatives of the gamma function, at poles, infinities and large arguments.

  poch(200., 2.5)  # 570995.9, although both gamma functions overflow
"""

from __future__ import annotations

import functools
import math

import numpy as np
from jax._src import api, config, dtypes, lax, traceback_util
from jax._src import numpy as jnp
from jax._src.numpy.util import promote_args_inexact
from jax._src.scipy import special
from jax._src.scipy.kernels import stirling
from jax._src.scipy.kernels.elementary import LOG_2PI, by_precision, exp
from jax._src.scipy.kernels.pointwise import Formula, derivative, pointwise, public, with_value
from jax._src.scipy.special_guards.wrapping import Redefinable, compiled_with_slope, in_place_of
from jax._src.scipy.undefined import nan_where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def _is_pole(x: Array) -> Array:
  return (x <= 0) & (x == lax.floor(x))


def guard_gammasgn(stock: Formula) -> Formula:
  return api.jit(in_place_of(stock, lambda x: stock(jnp.where(x == np.inf, 1, x)), strong=True))


def _reflected(f: Formula, power: Array, x: Array) -> Array:
  """f(x), a multiple of the sum of (x + k) ** -power over k >= 0, for a whole power.

  XLA's sum is wrong below about -8. There its negative terms are mirrored.
  """
  far = (x < -4) & (x != lax.floor(x)) & (power > 1) & (power == lax.floor(power))
  low = jnp.where(far, x, -.5)
  part = low - lax.floor(low)
  sign = jnp.where(jnp.where(far, power, 0) % 2 == 0, 1, -1)
  mirrored = jnp.where(far, f(1 - part), 0) - jnp.where(far, f(1 - low), 0)
  return f(jnp.where(far, part, x)) + sign * mirrored


def guard_polygamma(stock: Formula) -> Formula:
  @api.jit
  def compiled(n: ArrayLike, x: ArrayLike) -> Array:
    order, x = promote_args_inexact("polygamma", n, x)
    if dtypes.issubdtype(x.dtype, np.complexfloating):
      return stock(n, x)  # Raises.
    pole = (order > 0) & _is_pole(x) & (x > -np.inf)
    infinity = jnp.where(order % 2 == 1, np.inf, -np.inf)
    values = _reflected(lambda x: stock(n, x), order + 1, jnp.where(pole, 1, x))
    return jnp.where(pole, infinity, values)

  @functools.wraps(stock)
  def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    with config.numpy_dtype_promotion("standard"):  # n must be an integer, and x cannot be.
      return compiled(n, x)

  return polygamma


def guard_zeta(stock: Formula) -> Formula:
  def hurwitz(s: Array, q: Array) -> Array:
    pole = (s >= 1) & _is_pole(q) & (q > -np.inf)
    value = _reflected(functools.partial(stock, s), s, jnp.where(pole, 1, q))
    return jnp.where(pole, np.inf, value)

  # The slope in s is NaN for a negative q, so it must stay out of the slope in q.
  formula: Formula = api.jit(pointwise(hurwitz, None, lambda _, s, q: -s * formula(s + 1, q)))

  @functools.wraps(stock, updated=())
  def zeta(x: ArrayLike, q: ArrayLike | None = None) -> Array:
    return stock(x) if q is None else formula(*promote_args_inexact("zeta", x, q))

  return Redefinable(zeta)


def guard_digamma(stock: Formula) -> Formula:
  def slope(_: Array, x: Array) -> Array:
    far = (x < -4) & (x != lax.floor(x))
    direct = lax.polygamma(lax.full_like(x, 1), jnp.where(far, 1 - x, x))
    return jnp.where(far, lax.square(math.pi / lax.sinpi(jnp.where(far, x, .5))) - direct, direct)

  return compiled_with_slope(stock, slope)


def guard_betaln(stock: Formula) -> Formula:
  """If one argument is tiny, stock's slope in the other is a difference that cancels."""
  def slope(i: int) -> Formula:
    def at(_: Array, *args: Array) -> Array:
      own, other = args[i], args[1 - i]
      tiny = (other > 0) & (other < .01) & (other < own) & (own < np.inf)
      accurate = derivative(stirling.log_beta, i)(*(jnp.where(tiny, arg, 2) for arg in args))
      return jnp.where(tiny, accurate, derivative(stock, i)(*args))
    return at

  return in_place_of(stock, pointwise(stock, slope(0), slope(1)), strong=True)


def guard_beta(stock: Formula) -> Formula:
  """Stock is NaN wherever one of its three gamma functions has a pole."""
  def beta(a: Array, b: Array) -> Array:
    swap = _is_pole(b) & ~_is_pole(a)  # A pole comes first.
    a, b = jnp.where(swap, b, a), jnp.where(swap, a, b)
    pole = _is_pole(a) & ~jnp.isnan(b)
    mirrored = pole & (a > -np.inf) & _is_pole(-jnp.abs(b)) & (b < 1 - a) & (b > -np.inf)
    sign = jnp.where(jnp.where(mirrored, b, 0) % 2 == 0, 1, -1)
    finite = mirrored & (b > 0)
    total = jnp.where(pole, 1, a) + jnp.where(pole, 1, b)
    root = _is_pole(total) & (total > -np.inf)
    plain = stock(jnp.where(finite, 1 - a - jnp.where(finite, b, 0), jnp.where(pole | root, 1, a)),
                  jnp.where((pole & ~finite) | root, 1, b))
    p, q = jnp.where(root, a, -.5), jnp.where(root, b, -.5)
    size = exp(lax.lgamma(p) + lax.lgamma(q) + lax.lgamma(1 - p - q))
    at_root = special.gammasgn(p) * special.gammasgn(q) * size * lax.sinpi(p + q) / math.pi
    return jnp.where(root, at_root, sign.astype(a.dtype) * jnp.where(pole & ~finite, np.inf, plain))

  return in_place_of(stock, beta, strong=True)


def guard_comb(stock: Formula) -> Formula:
  def choose(n: Array, k: Array) -> Array:
    possible = (k >= 0) & (k <= n)
    finite = possible & (n < np.inf)
    top, bottom = jnp.where(finite, n, 0), jnp.where(finite, k, 0)
    result = lax.exp(-special.betaln(top - bottom + 1, bottom + 1) - lax.log1p(top))
    result = jnp.where((bottom == 0) | (bottom == top), with_value(1., result), result)
    return jnp.where(finite | (possible & (k == 0)), result, jnp.where(possible, np.inf, 0))

  compiled = public("comb", pointwise(choose), on_complex=stock)

  @functools.wraps(stock)
  def comb(N: ArrayLike, k: ArrayLike, *, repetition: bool = False) -> Array:
    return stock(N, k, repetition=True) if repetition else compiled(N, k)

  return comb


def _log_rising(z: Array, m: Array, w: Array) -> Array:
  """lgamma(w) - lgamma(z), for positive z and w = z + m."""
  base = jnp.where(m < 0, w, z)
  large = base >= stirling.LARGE
  rise = stirling.log_rising(jnp.where(large, base, stirling.LARGE), jnp.abs(m))
  plain = lax.lgamma(jnp.where(large, 1, w)) - lax.lgamma(jnp.where(large, 1, z))
  return jnp.where(large, jnp.where(m < 0, -rise, rise), plain)


def _poch_by_logs(z: Array, m: Array) -> Array:
  """Reflects each argument that is not positive: gamma(x) = pi / (sinpi(x) gamma(1 - x))."""
  w = z + m
  low_z, low_w = z <= 0, w <= 0
  up_z, up_w = jnp.where(low_z, 1 - z, z), jnp.where(low_w, 1 - w, w)
  same_side = low_z == low_w
  start, end = jnp.where(low_z, up_w, up_z), jnp.where(low_z, up_z, up_w)
  across = lax.lgamma(jnp.where(same_side, 1, up_z)) + lax.lgamma(jnp.where(same_side, 1, up_w))
  log_size = jnp.where(same_side, _log_rising(start, m, end), jnp.where(low_z, across, -across))

  both_poles, infinite = _is_pole(z) & _is_pole(w), _is_pole(w) & ~_is_pole(z)
  above = jnp.where(low_z, lax.sinpi(z) / math.pi, 1)
  below = jnp.where(low_w & ~_is_pole(w), lax.sinpi(w) / math.pi, 1)
  factor = jnp.where(both_poles, lax.cospi(m), above / below)
  size = exp(jnp.where((factor == 0) & (exp(log_size) == np.inf), 0, log_size))
  return jnp.where(infinite, np.inf, factor * size)


def guard_poch(stock: Formula) -> Formula:
  def poch(z: Array, m: Array) -> Array:
    finite = jnp.isfinite(z) & jnp.isfinite(m)
    base, step = jnp.where(finite, z, 1), jnp.where(finite, m, 1)
    # Where neither gamma function overflows or has a pole, their ratio is the more exact.
    ordinary = ((jnp.maximum(jnp.abs(base), jnp.abs(base + step)) < by_precision(z, 30, 160))
                & ~_is_pole(base) & ~_is_pole(base + step))
    result = jnp.where(ordinary, stock(jnp.where(ordinary, base, 1), jnp.where(ordinary, step, 1)),
                       _poch_by_logs(base, step))
    has_limit = ((z == np.inf) & (m > -np.inf)) | ((z > 0) & (m == np.inf))
    limit = jnp.where(m > 0, np.inf, (m == 0).astype(z.dtype))
    undefined = ~(finite | has_limit | (m == 0))
    return nan_where(undefined, jnp.where(finite, result, limit))

  return Redefinable(in_place_of(stock, pointwise(poch), strong=True))


def reflecting_loggamma(stock: Formula) -> Formula:
  """Stock climbs from the left half-plane in steps of 1, which may never end."""
  @api.jit
  def loggamma(z: Array) -> Array:
    far = (z.real < -64) & ~((z.imag == 0) & _is_pole(z.real))
    pole = (z.real < -64) & ~far
    direct = stock(jnp.where(far, 1 - z, jnp.where(pole, 0, z)))
    upper = jnp.where(far, z, .5)
    turn = jnp.where(jnp.signbit(upper.imag), -1j, 1j).astype(z.dtype) * math.pi
    phase = upper - lax.stop_gradient(jnp.round(upper.real)).astype(z.dtype)
    reflected = LOG_2PI + turn * (upper - .5) - lax.log(-lax.expm1(2 * turn * phase)) - direct
    return jnp.where(far, reflected, direct)

  return loggamma
