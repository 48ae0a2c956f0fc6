"""Relatives of the gamma function, at poles, infinities and large arguments.

  poch(200., 2.5)  # 570995.9, although both gamma functions overflow
"""

import functools
import math

import numpy as np
from jax._src import api, config, dtypes, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels import stirling
from jax._src.fork.numerics.kernels.elementary import LOG_2PI, exp
from jax._src.fork.numerics.kernels.pointwise import Formula, derivative, pointwise
from jax._src.fork.numerics.kernels.selection import at_most, nan_where, where
from jax._src.fork.numerics.kernels.series import by_precision
from jax._src.fork.numerics.kernels.wrapping import (
  Redefinable,
  compiled_with_slope,
  in_place_of,
  public,
)
from jax._src.scipy import special
from jax._src.typing import Array, ArrayLike

_LARGE_EXPONENT = 1000


def _is_pole(x: Array) -> Array:
  return (x <= 0) & (x == lax.floor(x))


def gammasgn_at_infinity(stock: Formula) -> Formula:
  return api.jit(in_place_of(stock, lambda x: stock(where(x == np.inf, 1, x)), strong=True))


def _far_zeta(s: Array, q: Array) -> Array:
  """zeta(s, q) for q > 5, by the Euler-Maclaurin formula. The error is small beside 1."""
  s = at_most(s, 100)  # Beyond, the result is negligible and the series would overflow.
  total, term = q / (s - 1) + .5, s / (2 * q)
  for k, bernoulli in enumerate(stirling.BERNOULLI[:by_precision(q, 3, 8)], start=1):
    total += bernoulli * term
    term *= (s + (2 * k - 1)) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2)) * lax.square(1 / q)
  return total * lax.exp(-s * lax.log(q))


def _hurwitz(s: Array, q: Array) -> Array:
  """The sum of (q + k) ** -s over k >= 0.

  XLA's is wrong for q below about -8, so there the negative terms are mirrored. And its
  correction terms overflow for a large s, where only the first term counts.
  """
  pole = (s >= 1) & _is_pole(q) & (q > -np.inf)
  large = s > _LARGE_EXPONENT
  # For a negative q such a sum overflows, with a sign that the parity decides.
  power = where(large, _LARGE_EXPONENT + at_most(s, 1e30) % 2, s)
  whole = (s > 1) & (s == lax.floor(s))
  far, whole_power = whole & (q < -4) & (q != lax.floor(q)), where(whole, power, 2)
  low = where(far, q, -4.5)
  part = low - lax.floor(low)
  mirrored = _far_zeta(whole_power, 6 - part) - _far_zeta(whole_power, 1 - low)
  for k in range(5, 0, -1):
    mirrored += lax.exp(-whole_power * lax.log(k - part))
  value = lax.zeta(power, where(far, part, where(pole, 1, q)))
  value += where(far, where(whole_power % 2 == 0, mirrored, -mirrored), 0)
  first = large & (q > 0)
  first_term = lax.exp(-at_most(s, 1e30) * lax.log(where(first, q, 1)))
  return where(pole, np.inf, where(first, first_term, value))


def reflecting_polygamma(stock: Formula) -> Formula:
  def value(n: Array, x: Array) -> Array:
    order = where(n == 0, 1, n)
    size = lax.exp(lax.lgamma(order + 1)) * _hurwitz(order + 1, where(n == 0, 1, x))
    return where(n == 0, lax.digamma(where(n == 0, x, 1)), where(n % 2 == 1, size, -size))

  formula: Formula = pointwise(value, None, lambda _, n, x: formula(n + 1, x))
  compiled = public("polygamma", formula)

  @functools.wraps(stock)
  def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    if not dtypes.issubdtype(lax.dtype(n), np.integer):
      return stock(n, x)  # Raises.
    with config.numpy_dtype_promotion("standard"):  # n must be an integer, and x cannot be.
      return compiled(n, x)

  return polygamma


def reflecting_zeta(stock: Formula) -> Formula:
  def in_exponent(answer: Array, s: Array, q: Array) -> Array:
    large = s > _LARGE_EXPONENT
    slope = derivative(stock, 0)(*jnp.broadcast_arrays(where(large, 2, s), q))
    return where(large, -answer * lax.log(q), slope)

  # The slope in s is NaN for a negative q, so it must stay out of the slope in q.
  formula: Formula = pointwise(_hurwitz, in_exponent, lambda _, s, q: -s * formula(s + 1, q))
  compiled = public("zeta", formula)

  @functools.wraps(stock, updated=())
  def zeta(x: ArrayLike, q: ArrayLike | None = None) -> Array:
    return stock(x) if q is None else compiled(x, q)

  return Redefinable(zeta)


def digamma_with_reflected_slope(stock: Formula) -> Formula:
  def slope(_: Array, x: Array) -> Array:
    far = (x < -4) & (x != lax.floor(x))
    direct = lax.polygamma(lax.full_like(x, 1), where(far, 1 - x, x))
    return where(far, lax.square(math.pi / lax.sinpi(where(far, x, .5))) - direct, direct)

  return compiled_with_slope(stock, slope)


def betaln_with_accurate_slopes(stock: Formula) -> Formula:
  """If one argument is tiny, stock's slope in the other is a difference that cancels."""
  def betaln(a: Array, b: Array) -> Array:
    small, large = jnp.minimum(a, b), jnp.maximum(a, b)
    tiny = (small > 0) & (small < .01) & (large < 8)  # From 8 on, stock has another formula.
    value = stock(*(where(tiny, lax.stop_gradient(arg), arg) for arg in (a, b)))
    return value + _slopes_of_log_beta(where(tiny, a, 2), where(tiny, b, 2))

  return in_place_of(stock, betaln, strong=True)


_slopes_of_log_beta = pointwise(
    lambda a, b: lax.full_like(a, 0),
    lambda _, a, b: derivative(stirling.log_beta, 0)(a, b),
    lambda _, a, b: derivative(stirling.log_beta, 1)(a, b))


def beta_at_poles(stock: Formula) -> Formula:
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


@pointwise
def _log_comb(n: Array, k: Array) -> Array:
  fewer, more = where(2 * k < n, k, n - k), where(2 * k < n, n - k, k)
  return stirling.log_rising_shifted(more + 1, fewer) - stirling.log_factorial(fewer)


def comb_without_cancellation(stock: Formula) -> Formula:
  def choose(n: Array, k: Array) -> Array:
    possible = (k >= 0) & (k <= n)
    finite = possible & (n < np.inf)
    top, bottom = where(finite, n, 0), where(finite, k, 0)
    result = lax.exp(_log_comb(top, bottom))
    return where(finite | (possible & (k == 0)), result, where(possible, np.inf, 0))

  compiled = public("comb", choose, on_complex=stock)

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


def poch_without_overflow(stock: Formula) -> Formula:
  def value(z: Array, m: Array) -> Array:
    # Where neither gamma function overflows or has a pole, their ratio is the more exact.
    ordinary = ((jnp.maximum(jnp.abs(z), jnp.abs(z + m)) < by_precision(z, 30, 160))
                & ~_is_pole(z) & ~_is_pole(z + m))
    above, below = (special.gamma(where(ordinary, x, 1)) for x in (z + m, z))
    return where(ordinary, where(m == 0, 1, above / below), _poch_by_logs(z, m))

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
