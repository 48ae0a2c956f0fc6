"""Relatives of the gamma function, at poles, infinities and large arguments.

  poch(200., 2.5)  # 570995.9, although both gamma functions overflow
"""

from __future__ import annotations

import functools
import math

import numpy as np
from jax._src import api, config, dtypes, lax, traceback_util
from jax._src import numpy as jnp
from jax._src.lax.alike import sharded_alike
from jax._src.numpy.util import ensure_arraylike, promote_args_inexact
from jax._src.scipy import special
from jax._src.scipy.kernels import stirling
from jax._src.scipy.kernels.elementary import LOG_2PI, by_precision, exp
from jax._src.scipy.kernels.pointwise import Formula, derivative, pointwise, public, with_value
from jax._src.scipy.kernels.selection import where
from jax._src.scipy.special_guards.wrapping import Redefinable, compiled_with_slope, in_place_of
from jax._src.scipy.undefined import nan_where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


def _is_pole(x: Array) -> Array:
  return (x <= 0) & (x == lax.floor(x))


def guard_gammasgn(stock: Formula) -> Formula:
  return api.jit(in_place_of(stock, lambda x: stock(where(x == np.inf, 1, x)), strong=True))


def _reflected(f: Formula, power: Array, x: Array) -> Array:
  """f(power, x), a multiple of the sum of (x + k) ** -power over k >= 0, for a whole power.

  XLA's sum is wrong below about -8. There its negative terms are mirrored.
  """
  def add_term(i: Array, total: Array) -> Array:
    """f(part) + sign * (f(1 - part) - f(1 - x)), with the last term first."""
    far = (x < -4) & (x != lax.floor(x)) & (power > 1) & (power == lax.floor(power))
    low = where(far, x, -.5)
    part, last = low - lax.floor(low), i == 2
    # XLA would hoist what depends on a constant power, and compile each piece apart.
    term = f(where(last | far, power, 2),
             where(last, where(far, part, x), 1 - where(i == 0, low, part)))
    is_even = where(far, power, 0) % 2 == 0
    return where(last | far, term, 0) + where(last & is_even, total, -total)

  # So f is compiled once, and runs once unless some x is far.
  first = where((x < -4).any(), np.int32(0), np.int32(2))
  return lax.fori_loop(first, np.int32(3), add_term, lax.full_like(x + power, 0))


def guard_polygamma(stock: Formula) -> Formula:
  def value(order: Array, x: Array) -> Array:
    pole = (order > 0) & _is_pole(x) & (x > -np.inf)
    infinity = where(order % 2 == 1, np.inf, -np.inf)
    values = _reflected(lambda power, x: lax.polygamma(power - 1, x), order + 1, where(pole, 1, x))
    return where(pole, infinity, values)

  formula: Formula = pointwise(value, None, lambda _, order, x: formula(order + 1, x))

  @api.jit
  def compiled(n: ArrayLike, x: ArrayLike) -> Array:
    order, x = sharded_alike(*promote_args_inexact("polygamma", n, x))
    if not dtypes.issubdtype(dtypes.dtype(n), np.integer) or x.dtype.kind == "c":
      return stock(n, x)  # Raises.
    return formula(order, x)

  @functools.wraps(stock)
  def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    with config.numpy_dtype_promotion("standard"):  # n must be an integer, and x cannot be.
      return compiled(*ensure_arraylike("polygamma", n, x))

  return polygamma


def guard_zeta(stock: Formula) -> Formula:
  def hurwitz(s: Array, q: Array) -> Array:
    pole = (s >= 1) & _is_pole(q) & (q > -np.inf)
    # XLA's correction terms overflow for a large s, where only the first term counts.
    first = (q > 0) & (s > 50 * jnp.minimum(q + 1, 25))
    value = _reflected(stock, where(first, 2, s), where(pole, 1, q))
    return where(pole, np.inf, where(first, where(first, q, 1) ** -where(first, s, 2), value))

  # The slope in s is NaN for a negative q, so it must stay out of the slope in q.
  formula: Formula = api.jit(pointwise(hurwitz, None, lambda _, s, q: -s * formula(s + 1, q)))

  @functools.wraps(stock, updated=())
  def zeta(x: ArrayLike, q: ArrayLike | None = None) -> Array:
    return stock(x) if q is None else formula(*sharded_alike(*promote_args_inexact("zeta", x, q)))

  return Redefinable(zeta)


def guard_digamma(stock: Formula) -> Formula:
  def slope(_: Array, x: Array) -> Array:
    far = (x < -4) & (x != lax.floor(x))
    direct = lax.polygamma(lax.full_like(x, 1), where(far, 1 - x, x))
    return where(far, lax.square(math.pi / lax.sinpi(where(far, x, .5))) - direct, direct)

  return compiled_with_slope(stock, slope)


def guard_betaln(stock: Formula) -> Formula:
  """If one argument is tiny, stock's slope in the other is a difference that cancels."""
  def slope(i: int) -> Formula:
    def at(_: Array, *args: Array) -> Array:
      own, other = args[i], args[1 - i]
      tiny = (other > 0) & (other < .01) & (other < own) & (own < np.inf)
      accurate = derivative(stirling.log_beta, i)(*(where(tiny, arg, 2) for arg in args))
      return where(tiny, accurate, derivative(stock, i)(*args))
    return at

  return in_place_of(stock, pointwise(stock, slope(0), slope(1)), strong=True)


def guard_beta(stock: Formula) -> Formula:
  """Stock is NaN wherever one of its three gamma functions has a pole."""
  def beta(a: Array, b: Array) -> Array:
    swap = _is_pole(b) & ~_is_pole(a)  # A pole comes first.
    a, b = where(swap, b, a), where(swap, a, b)
    pole = _is_pole(a) & ~jnp.isnan(b)
    mirrored = pole & (a > -np.inf) & _is_pole(-jnp.abs(b)) & (b < 1 - a) & (b > -np.inf)
    sign = where(where(mirrored, b, 0) % 2 == 0, 1, -1)
    finite = mirrored & (b > 0)
    total = where(pole, 1, a) + where(pole, 1, b)
    root = _is_pole(total) & (total > -np.inf)
    plain = stock(where(finite, 1 - a - where(finite, b, 0), where(pole | root, 1, a)),
                  where((pole & ~finite) | root, 1, b))
    p, q = where(root, a, -.5), where(root, b, -.5)
    size = exp(lax.lgamma(p) + lax.lgamma(q) + lax.lgamma(1 - p - q))
    at_root = special.gammasgn(p) * special.gammasgn(q) * size * lax.sinpi(p + q) / math.pi
    return where(root, at_root, sign.astype(a.dtype) * where(pole & ~finite, np.inf, plain))

  return in_place_of(stock, beta, strong=True)


def guard_comb(stock: Formula) -> Formula:
  def choose(n: Array, k: Array) -> Array:
    possible = (k >= 0) & (k <= n)
    finite = possible & (n < np.inf)
    top, bottom = where(finite, n, 0), where(finite, k, 0)
    result = lax.exp(-stirling.log_beta(top - bottom + 1, bottom + 1) - lax.log1p(top))
    result = where((bottom == 0) | (bottom == top), with_value(1., result), result)
    return where(finite | (possible & (k == 0)), result, where(possible, np.inf, 0))

  compiled = public("comb", pointwise(choose), on_complex=stock)

  @functools.wraps(stock)
  def comb(N: ArrayLike, k: ArrayLike, *, repetition: bool = False) -> Array:
    return stock(N, k, repetition=True) if repetition else compiled(N, k)

  return comb


def _poch_by_logs(z: Array, m: Array) -> Array:
  """Reflects each argument that is not positive: gamma(x) = pi / (sinpi(x) gamma(1 - x))."""
  w = z + m
  low_z, low_w = z <= 0, w <= 0
  up_z, up_w = where(low_z, 1 - z, z), where(low_w, 1 - w, w)
  base = where((m < 0) == low_z, up_z, up_w)  # The smaller, if both are on one side.
  cancels = (low_z == low_w) & (base >= stirling.LARGE)
  rise = stirling.log_rising(where(cancels, base, stirling.LARGE), jnp.abs(m))
  log_z, log_w = (lax.lgamma(where(cancels, 1, up)) for up in (up_z, up_w))
  log_size = where(cancels, where(m < 0, -rise, rise),
                   where(low_w, -log_w, log_w) - where(low_z, -log_z, log_z))

  both_poles, infinite = _is_pole(z) & _is_pole(w), _is_pole(w) & ~_is_pole(z)
  above = where(low_z, lax.sinpi(z) / math.pi, 1)
  below = where(low_w & ~_is_pole(w), lax.sinpi(w) / math.pi, 1)
  factor = where(both_poles, lax.cospi(m), above / below)
  size = exp(where((factor == 0) & (exp(log_size) == np.inf), 0, log_size))
  return where(infinite, np.inf, factor * size)


def _poch(formula: Formula, z: Array, m: Array) -> Array:
  finite = jnp.isfinite(z) & jnp.isfinite(m)
  result = formula(where(finite, z, 1), where(finite, m, 1))
  has_limit = ((z == np.inf) & (m > -np.inf)) | ((z > 0) & (m == np.inf))
  limit = where(m > 0, np.inf, (m == 0).astype(z.dtype))
  undefined = ~(finite | has_limit | (m == 0))
  return nan_where(undefined, where(finite, result, limit))


def guard_poch(stock: Formula) -> Formula:
  def value(z: Array, m: Array) -> Array:
    # Where neither gamma function overflows or has a pole, their ratio is the more exact.
    ordinary = ((jnp.maximum(jnp.abs(z), jnp.abs(z + m)) < by_precision(z, 30, 160))
                & ~_is_pole(z) & ~_is_pole(z + m))
    return where(ordinary, stock(where(ordinary, z, 1), where(ordinary, m, 1)), _poch_by_logs(z, m))

  def slope(i: int) -> Formula:
    return lambda _, z, m: derivative(_poch_by_logs, i)(z, m)

  formula = functools.partial(_poch, pointwise(value, slope(0), slope(1)))
  return Redefinable(in_place_of(stock, formula, strong=True))


def reflecting_loggamma(stock: Formula) -> Formula:
  """Stock climbs from the left half-plane in steps of 1, which may never end."""
  @api.jit
  def loggamma(z: Array) -> Array:
    far = (z.real < -64) & ~((z.imag == 0) & _is_pole(z.real))
    pole = (z.real < -64) & ~far
    direct = stock(where(far, 1 - z, where(pole, 0, z)))
    upper = where(far, z, .5)
    turn = where(jnp.signbit(upper.imag), -1j, 1j).astype(z.dtype) * math.pi
    phase = upper - lax.stop_gradient(jnp.round(upper.real)).astype(z.dtype)
    reflected = LOG_2PI + turn * (upper - .5) - lax.log(-lax.expm1(2 * turn * phase)) - direct
    return where(far, reflected, direct)

  return loggamma
