"""The regularized incomplete gamma and beta functions, their logarithms and inverses.

They are tails of the gamma and beta distributions, and are computed as such. Only the
conventions differ: an x off the support is NaN, a shape of 0 is allowed, and the slope at
an end may be infinite.
"""

import functools

import numpy as np
from jax._src.fork.numerics.distributions.beta import BETA
from jax._src.fork.numerics.distributions.gamma import GAMMA
from jax._src.fork.numerics.distributions.support.methods import CDF, LOGCDF, LOGSF, PPF, SF, Tail
from jax._src.fork.numerics.kernels.edges import STEEP, infinite_slopes
from jax._src.fork.numerics.kernels.pointwise import Formula, derivative, pointwise
from jax._src.fork.numerics.kernels.selection import nan_where, where
from jax._src.fork.numerics.kernels.wrapping import in_place_of, public
from jax._src.typing import Array, ArrayLike


def _steepness(method: Tail, inward: int, distance: Array, shape: Array, mask: Array) -> Array:
  """0, with the infinite slopes at one end. A distribution goes on past it, and so has none."""
  is_empty = method.is_empty_at(inward)
  power = STEEP if is_empty and method.log else shape
  slopes = infinite_slopes(distance, where(mask & (distance == 0), power, 0))
  return slopes if is_empty else -slopes


def _gamma_tail(method: Tail, a: Array, x: Array) -> Array:
  result = GAMMA.evaluate(method, x, where(a == 0, 1, a), 0, 1)
  result = where(a == 0, method.outside(x, 0.), result)
  result += _steepness(method, 1, x, a, (a > 0) & (a < np.inf))
  undefined = (x < 0) | ((a == x) & ((a == 0) | (a == np.inf)))
  return nan_where(undefined, result)


def _beta_tail(method: Tail, a: Array, b: Array, x: Array) -> Array:
  at_0, at_1 = (a == 0) | (b == np.inf), (b == 0) | (a == np.inf)
  collapsed = at_0 | at_1
  result = BETA.evaluate(method, x, where(collapsed, 1, a), where(collapsed, 1, b), 0, 1)
  ordinary = (a > 0) & (b > 0) & ~collapsed
  # The steepness at each end grows with the other shape.
  result += (where(ordinary, b, 1) * _steepness(method, 1, x, a, ordinary)
             + where(ordinary, a, 1) * _steepness(method, -1, 1 - x, b, ordinary))
  limit = method.outside(where(at_0 & (x > 0), 1, x), 1.)
  undefined = ~((a >= 0) & (b >= 0) & (x >= 0) & (x <= 1)) | (at_0 & at_1)
  return nan_where(undefined, where(collapsed, limit, result))


def gammainc_as_cdf(stock: Formula) -> Formula:
  return in_place_of(stock, functools.partial(_gamma_tail, CDF))


def gammaincc_as_sf(stock: Formula) -> Formula:
  return in_place_of(stock, functools.partial(_gamma_tail, SF))


def betainc_as_cdf(stock: Formula) -> Formula:
  return in_place_of(stock, functools.partial(_beta_tail, CDF))


def with_slopes_in_shapes(stock: Formula) -> Formula:
  """Stock's betaincinv, and its slopes in y. Any slope that involves a or b is that of ours."""
  def joined(theirs: Formula, ours: Formula) -> Formula:
    return pointwise(theirs, lambda _, *args: derivative(ours, 0)(*args),
                     lambda _, *args: derivative(ours, 1)(*args),
                     lambda _, *args: joined(derivative(theirs, 2), derivative(ours, 2))(*args))

  return in_place_of(stock, joined(stock, betaincinv), strong=True)


def with_forward_mode_slopes(stock: Formula) -> Formula:
  """Stock's rule is right, but holds a loop that reverse mode cannot differentiate again."""
  return in_place_of(stock, pointwise(stock), strong=True)


_log_gammainc = public("log_gammainc", functools.partial(_gamma_tail, LOGCDF))
_log_gammaincc = public("log_gammaincc", functools.partial(_gamma_tail, LOGSF))
_log_betainc = public("log_betainc", functools.partial(_beta_tail, LOGCDF))


def log_gammainc(a: ArrayLike, x: ArrayLike) -> Array:
  """The logarithm of :func:`gammainc`, which stays finite where that underflows.

  Add ``gammaln(a)`` for the logarithm of the unregularized function.

  Args:
    a: the shape, not negative.
    x: the upper limit of the integral, not negative.

  Returns:
    An array of the broadcast shape, differentiable in both arguments.

  Examples:
    >>> print(f"{jax.scipy.special.log_gammainc(200.0, 1.5):.1f}")  # gammainc is 0 here.
    -783.6
  """
  return _log_gammainc(a, x)


def log_gammaincc(a: ArrayLike, x: ArrayLike) -> Array:
  """The logarithm of :func:`gammaincc`, which stays finite where that underflows.

  Args:
    a: the shape, not negative.
    x: the lower limit of the integral, not negative.

  Returns:
    An array of the broadcast shape, differentiable in both arguments.

  Examples:
    >>> print(f"{jax.scipy.special.log_gammaincc(2.0, 1000.0):.1f}")  # gammaincc is 0 here.
    -993.1
  """
  return _log_gammaincc(a, x)


def log_betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
  """The logarithm of :func:`betainc`, which stays finite where that underflows.

  For the other tail, use :func:`jax.scipy.stats.beta.logsf`.

  Args:
    a: the first shape, not negative.
    b: the second shape, not negative.
    x: the upper limit of the integral, from 0 to 1.

  Returns:
    An array of the broadcast shape, differentiable in all arguments.

  Examples:
    >>> print(f"{jax.scipy.special.log_betainc(400.0, 1.0, 0.1):.1f}")  # betainc is 0 here.
    -921.0
  """
  return _log_betainc(a, b, x)


def betaincinv(a: ArrayLike, b: ArrayLike, y: ArrayLike) -> Array:
  """The x at which ``betainc(a, b, x)`` is ``y``, as :obj:`scipy.special.betaincinv`.

  Args:
    a: the first shape, positive.
    b: the second shape, positive.
    y: a probability.

  Returns:
    An array of the broadcast shape, differentiable in all arguments. It is NaN for
    arguments out of range.

  Examples:
    >>> print(f"{jax.scipy.special.betaincinv(2.0, 3.0, 0.6875):.3f}")
    0.500
  """
  return BETA.evaluate(PPF, y, a, b, 0, 1)
