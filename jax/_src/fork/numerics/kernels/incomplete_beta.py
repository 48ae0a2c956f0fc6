"""Both tails of the beta distribution in log space, and their inverse.

The tail that leads away from the bulk is made the lower one by symmetry, and is
integrated in s = logit(x) - logit(t).
"""

from __future__ import annotations

from typing import NamedTuple

from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels import quadrature, roots, stirling
from jax._src.fork.numerics.kernels.densities import beta_logpdf_at
from jax._src.fork.numerics.kernels.elementary import both_tails, exp, smallest
from jax._src.fork.numerics.kernels.incomplete_gamma import SHIFT
from jax._src.fork.numerics.kernels.selection import at_least, where
from jax._src.fork.numerics.kernels.series import by_precision, exp_excess
from jax._src.typing import Array

_SLIGHT = .1  # Below this a, the lower tail is too near 1 to leave an accurate upper one.


class Split(NamedTuple):
  """x and y = 1 - x, each accurate. One may have underflowed, but not its logarithm."""
  x: Array
  y: Array
  log_x: Array
  log_y: Array

  @classmethod
  def at(cls, x: Array) -> Split:
    return cls(x, 1 - x, lax.log(x), lax.log1p(-x))

  @classmethod
  def from_odds(cls, odds: Array, log_odds: Array, of_x: Array) -> Split:
    """`odds`, which must not overflow, is x / y where `of_x` holds and y / x elsewhere."""
    share, rest, log_rest = odds / (1 + odds), 1 / (1 + odds), -lax.log1p(odds)
    # Only the smaller quotient has an accurate derivative.
    share, rest = where(odds < 1, share, 1 - rest), where(odds < 1, 1 - share, rest)
    return cls(rest, share, log_rest, log_odds + log_rest).swapped(of_x)

  def swapped(self, mask: Array) -> Split:
    other = self.y, self.x, self.log_y, self.log_x
    return Split(*(where(mask, *pair) for pair in zip(other, self)))


@api.jit
def log_tails(a: Array, b: Array, point: Split) -> tuple[Array, Array]:
  """log I_x(a, b) and log(1 - I_x(a, b))."""
  front = _log_front(a, b, point)
  swap = point.x * (b + 1) > point.y * (a + 1)
  a, b, point = where(swap, b, a), where(swap, a, b), point.swapped(swap)
  slight = a < _SLIGHT
  series = _log_lower_series(where(slight, a, 0), b, where(slight, point.x, 0), point.log_x)
  integral = front + _log_lower_over_front(where(slight, a + 1, a), b, point.x, point.y)
  return both_tails(where(slight, series, integral), ~swap)


@api.jit
def _log_front(a: Array, b: Array, point: Split) -> Array:
  """The log of x ** a * y ** b / B(a, b)."""
  floor = smallest(a)
  x, y = at_least(point.x, floor), at_least(point.y, floor)
  log_x, log_y = lax.log(x), lax.log(y)
  return (beta_logpdf_at(a, b, x, y) + log_x + log_y
          + a * where(point.x < floor, point.log_x - log_x, 0)
          + b * where(point.y < floor, point.log_y - log_y, 0))


def _log_lower_over_front(a: Array, b: Array, x: Array, y: Array) -> Array:
  head, term = jnp.zeros_like(a), 1 / a
  for k in range(1, SHIFT + 1):
    head, term = head + term, term * ((a + b + (k - 1)) * x / (a + k))
  slope, n = (a * y - b * x) + SHIFT * y, a + b + SHIFT

  def exponent(s: Array, slope: Array, n: Array, x: Array, y: Array) -> Array:
    return slope * s + n * lax.log1p(y * exp_excess(x * s) + x * exp_excess(-y * s))

  width, mean = quadrature.decay(exponent, (slope, n, x, y), slope, n * x * y)
  return lax.log(width) + lax.log(head / width + term * (a + SHIFT) * mean)


def _log_lower_series(a: Array, b: Array, x: Array, log_x: Array) -> Array:
  """Every term is of order a, so the sum keeps its relative accuracy as a vanishes."""
  def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
    n, total = state
    return n - 1, (n - b) * x / n * (a / (a + n) + total)

  terms = where((a > 0).any(), jnp.asarray(by_precision(x, 24, 56), x.dtype), 0)
  _, total = lax.while_loop(lambda state: state[0] > 0, add, (terms, lax.full_like(x, 0)))
  rise = stirling.log_rising_shifted
  return a * log_x + rise(b, a) - rise(lax.full_like(a, 1), a) + lax.log1p(total)


def _position(u: Array, a: Array, b: Array) -> Split:
  low = u < 0
  ratio, decay = where(low, (a + 1) / (b + 1), (b + 1) / (a + 1)), where(low, u, -u)
  return Split.from_odds(ratio * exp(decay), lax.log(ratio) + decay, low)


_solve = roots.inverse(lambda u, a, b: log_tails(a, b, _position(u, a, b)),
                       lambda u, a, b: _log_front(a, b, _position(u, a, b)),
                       lambda a, b: lax.sqrt(1 / (a + 1) + 1 / (b + 1)), 2)


def inverse(log_odds: Array, a: Array, b: Array) -> Split:
  """The point at which log(I / (1 - I)) is `log_odds`."""
  return _position(_solve(log_odds, a, b), a, b)
