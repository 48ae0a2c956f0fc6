r"""The normal distribution truncated to :math:`a \le z \le b`, where ``a < b``.

The bounds apply to :math:`z = (x - loc) / scale`, and may be infinite.
"""

import math

from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.base import releases
from jax._src.fork.numerics.distributions.support.constraints import real
from jax._src.fork.numerics.distributions.support.continuous import Continuous
from jax._src.fork.numerics.distributions.support.methods import Density, Quantile, Tail
from jax._src.fork.numerics.distributions.support.sides import SMOOTH
from jax._src.fork.numerics.kernels import quadrature
from jax._src.fork.numerics.kernels.elementary import both_tails, epsilon, exp, log_share
from jax._src.fork.numerics.kernels.pointwise import pointwise
from jax._src.fork.numerics.kernels.selection import at_most, where
from jax._src.fork.numerics.kernels.series import by_precision
from jax._src.scipy import special
from jax._src.typing import Array

_REACH = 60.  # This far past its peak, the normal density has underflowed.


def _peak(a: Array, b: Array) -> Array:
  return where(a >= 0, a, where(b <= 0, b, 0))


def _fall(z: Array, peak: Array) -> Array:
  """How far the normal log density at z lies below that at `peak`."""
  return (z - peak) * (z / 2 + peak / 2)


@api.jit
def _log_mass(a: Array, b: Array) -> Array:
  """The normal mass between a and b, over the density at their peak."""
  central = (a < 0) & (b > 0)
  halves = sum(lax.erf(at_most(where(central, end, 1), _REACH) / math.sqrt(2))
               for end in (-a, b))

  start = where(central, 0, where(a >= 0, a, -b))
  width = at_most(b - a, _REACH)
  fall = width * (start + width / 2)
  narrow = fall + width < .5  # There the difference of two tails would cancel.
  tails = (special.erfcx(start / math.sqrt(2))
           - exp(-fall) * special.erfcx((start + width) / math.sqrt(2)))
  step = where(narrow, width, 0)
  mean = sum(weight * lax.exp(-node * step * (start + node * step / 2))
             for node, weight in zip(*quadrature.rule(by_precision(a, 4, 7))))
  scaled = math.sqrt(math.pi / 2) * where(central, halves, tails)
  return lax.log(where(narrow & ~central, width * mean, scaled))


def _logpdf(z: Array, a: Array, b: Array) -> Array:
  return -_fall(z, _peak(a, b)) - pointwise(_log_mass)(a, b)


def _logcdf(z: Array, a: Array, b: Array) -> Array:
  def log_part(start: Array, end: Array) -> Array:
    return _log_mass(start, end) - _fall(_peak(start, end), _peak(a, b)) - _log_mass(a, b)

  below, above = log_part(a, z), log_part(z, b)
  return both_tails(where(below < above, below, above), below < above)[0]


@api.jit
def _locate(below: Array, above: Array, a: Array, b: Array) -> Array:
  """Solves ndtr(z) = above * ndtr(a) + below * ndtr(b)."""
  def log_tail(a: Array, b: Array) -> Array:
    return jnp.logaddexp(log_share(above, below) + special.log_ndtr(a),
                         log_share(below, above) + special.log_ndtr(b))

  # So far out that all the mass lies within rounding of the bound.
  remote = jnp.abs(_peak(a, b)) > 1e2 / math.sqrt(epsilon(a))
  start, stop = where(remote, -1, a), where(remote, 1, b)
  lower, upper = log_tail(start, stop), log_tail(-start, -stop)
  z = where(lower < upper, 1, -1) * special.ndtri_exp(jnp.minimum(lower, upper))
  # Logarithms near that of 1/2 have lost the digits of a small z.
  erf_a, erf_b = lax.erf(a / math.sqrt(2)), lax.erf(b / math.sqrt(2))
  level = (erf_a + erf_b + (below - above) * (erf_b - erf_a)) / 2
  central = (jnp.abs(level) < .25) & (jnp.minimum(below, above) > .125)
  z = where(central, math.sqrt(2) * lax.erf_inv(where(central, level, 0)), z)
  z = where(remote, _peak(a, b), z)
  # Next to a bound, the distance from it is known better, as a series.
  end, inward = where(below < above, a, b), where(below < above, 1, -1)
  finite = jnp.isfinite(end)
  end = where(finite, end, _peak(a, b))
  d = inward * lax.exp(lax.log(jnp.minimum(below, above)) - _logpdf(end, a, b))
  near = finite & (jnp.abs(d) * (jnp.abs(end) + 1) < epsilon(d) ** .25)
  d = where(near, d, 0)
  series = end + d * (1 + end * d / 2 + (d * d + 2 * (end * d) ** 2) / 6)
  return jnp.clip(where(near, series, z), a, b)


def _fall_at_quantile(z: Array, below: Array, above: Array, a: Array, b: Array) -> Array:
  """`_fall(z, _peak(a, b))`. Far out, rounding z loses its distance from the bound. But the tail
  beyond z is a mixture of the tails beyond the bounds, and each is erfcx times the density."""
  far, flipped = jnp.abs(_peak(a, b)) > 1, b < 0
  start, end, point = (where(far, where(flipped, -x, y), 2) for x, y in [(b, a), (a, b), (z, z)])
  width = at_most(end - start, _REACH)
  scaled_tail = lambda x: special.erfcx(x / math.sqrt(2))
  tail = (where(flipped, below, above) * scaled_tail(start) + where(flipped, above, below)
          * exp(-width * (start + width / 2)) * scaled_tail(start + width))
  return where(far, -lax.log(tail / scaled_tail(point)), _fall(z, _peak(a, b)))


def _pull(share: Array, bound: Array, z: Array, below: Array, above: Array, a: Array,
          b: Array) -> Array:
  """The slope of the quantile z in a bound."""
  finite, peak = jnp.isfinite(bound), _peak(a, b)
  rise = _fall_at_quantile(z, below, above, a, b) - _fall(where(finite, bound, peak), peak)
  return where(finite, exp(lax.log(share) + rise), 0)


# Both probabilities come from one, so the slope in the first stands for both.
_quantile = pointwise(
    _locate,
    lambda z, *args: lax.exp(_fall_at_quantile(z, *args) + pointwise(_log_mass)(*args[2:])),
    lambda z, *args: lax.full_like(z, 0),
    lambda z, below, above, a, b: _pull(above, a, z, below, above, a, b),
    lambda z, below, above, a, b: _pull(below, b, z, below, above, a, b))

TRUNCNORM = Continuous(
    name="truncnorm", shapes={"a": real._replace(stand_in=-1.), "b": real},
    jointly=lambda a, b: a < b, support=lambda a, b: (a, b), lower_edge=SMOOTH, upper_edge=SMOOTH,
    logpdf=_logpdf, logcdf=_logcdf, logsf=lambda z, a, b: _logcdf(-z, -b, -a),
    ppf=lambda q, a, b: _quantile(q, 1 - q, a, b), isf=lambda q, a, b: _quantile(1 - q, q, a, b),
    integrated=True, strongly_typed=(Density, Tail, *[Quantile] * releases.has_more_quantiles()))
