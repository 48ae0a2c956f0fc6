r"""The von Mises distribution on the circle, with concentration ``kappa >= 0``.

With :math:`z = (x - loc) / scale`, the density is
:math:`e^{\kappa \cos z} / (2 \pi I_0(\kappa) \, scale)`, on the whole line.
As in SciPy, ``cdf`` runs from 0 to 1 on :math:`[-\pi, \pi]` and gains 1 with each turn.
"""

import math

import numpy as np
from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.constraints import finite_nonnegative
from jax._src.fork.numerics.distributions.support.continuous import symmetric
from jax._src.fork.numerics.elementwise import limits
from jax._src.fork.numerics.kernels import quadrature, roots
from jax._src.fork.numerics.kernels.elementary import LOG_2PI, both_tails, exp, log_share, logit
from jax._src.fork.numerics.kernels.pointwise import with_value
from jax._src.fork.numerics.kernels.selection import at_most, where
from jax._src.fork.numerics.kernels.series import bessel_asymptote, by_precision, horner
from jax._src.typing import Array


def _log_norm(kappa: Array) -> Array:
  """log(2 pi i0e(kappa)). At either extreme the derivatives of i0e cancel."""
  small, large = kappa < .1, kappa > by_precision(kappa, 20, 500)
  k, inverse = where(small, kappa, 0), 1 / where(large, kappa, 1)
  series = horner(k * k / 4, [0, 1, -1 / 4, 1 / 9, -11 / 192, 19 / 600, -473 / 25920]) - k
  asymptote = lax.sqrt(inverse) * horner(inverse, bessel_asymptote(0, 6).tolist())
  scaled = where(large, asymptote, lax.bessel_i0e(where(small | large, 1, kappa)))
  return LOG_2PI + where(small, series, lax.log(scaled))


def _haversine(z: Array) -> Array:
  """sin(z / 2) ** 2. Its period lets one short series do, at a fraction of the cost of sin."""
  turns = z * (1 / (2 * math.pi))
  half = math.pi * (turns - lax.round(turns, lax.RoundingMethod.TO_NEAREST_EVEN))
  series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(by_precision(z, 8, 13))]
  return lax.square(half * horner(half * half, series))


def _logpdf(z: Array, kappa: Array) -> Array:
  return -2 * _haversine(z) * kappa - _log_norm(kappa)


@api.jit
def _outer(angle: Array, gap: Array, kappa: Array) -> tuple[Array, Array]:
  """The mass between `angle` and pi = angle + gap, as a factor and a logarithm."""
  def exponent(s: Array, angle: Array, kappa: Array) -> Array:
    return 2 * lax.sin(angle + s / 2) * lax.sin(s / 2) * kappa

  # Near pi the exponent is flat, so a smaller curvature is the better guess.
  width, mean = quadrature.decay(exponent, (angle, kappa), kappa * jnp.abs(lax.sin(angle)),
                                 kappa / 2, limit=gap)
  return width, _logpdf(angle, kappa) + lax.log(mean)


def _unwind(z: Array, kappa: Array) -> tuple[Array, Array, Array, Array]:
  """The whole turns in z, whether the rest is negative, and the mass beyond the rest."""
  turns = jnp.round(z / (2 * math.pi))
  rest = z - 2 * math.pi * turns
  angle = at_most(jnp.abs(rest), math.pi)
  return turns, rest < 0, *_outer(angle, math.pi - angle, kappa)


def _cdf(z: Array, kappa: Array) -> Array:
  turns, negative, width, log_height = _unwind(z, kappa)
  outer = width * exp(log_height)
  return where(negative, turns + outer, turns + 1 - outer)


def _logcdf(z: Array, kappa: Array) -> Array:
  turns, negative, width, log_height = _unwind(z, kappa)
  outer = width * exp(log_height)
  first = negative & (turns == 0)
  log_outer = lax.log(where(first & (width > 0), width, 1)) + log_height
  below, above = where(negative, turns + outer, turns + 1 - outer), outer - turns
  other = log_share(where(first, 1, below), where(negative, 1 - below, above))
  return where(first, where(width > 0, log_outer, -np.inf), other)


def _angle(u: Array) -> Array:
  """Maps the line to one turn. Far out, the slope of tanh would round to 0."""
  return math.pi * with_value(lax.tanh(u / 2), 2 * limits.logistic(u))


def _log_tails(u: Array, kappa: Array) -> tuple[Array, Array]:
  size = jnp.abs(u)
  width, log_height = _outer(_angle(size), 2 * math.pi * lax.logistic(-size), kappa)
  return both_tails(lax.log(width) + log_height, u < 0)


def _log_density(u: Array, kappa: Array) -> Array:
  return _logpdf(_angle(u), kappa) + LOG_2PI - jnp.logaddexp(u, 0) - jnp.logaddexp(-u, 0)


_solve = roots.inverse(_log_tails, _log_density, lambda kappa: lax.rsqrt(1 + kappa), 1)


def _ppf(q: Array, kappa: Array) -> Array:
  return _angle(_solve(logit(q), kappa))


VONMISES = symmetric(
    name="vonmises", shapes={"kappa": finite_nonnegative},
    logpdf=_logpdf, logcdf=_logcdf, cdf=_cdf, ppf=_ppf, integrated=True)
