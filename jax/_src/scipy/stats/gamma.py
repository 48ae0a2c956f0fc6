"""The gamma distribution, with shape a > 0, on [loc, inf).

At x = loc the factor z ** (a - 1) is 0 or infinite, unless a = 1, which is the
exponential distribution. The edge formulas give the value there, and the slope
from inside the support where that is finite.
"""

from __future__ import annotations

import numpy as np
from jax._src import lax, traceback_util
from jax._src import numpy as jnp
from jax._src.numpy.util import promote_args_inexact
from jax._src.scipy.stats import guard
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

_DOMAIN = guard.Domain(
    valid=lambda a: a > 0,
    support=lambda a: (jnp.where(a == np.inf, a, 0), np.inf),
    stand_in=(1., 1.))


def _decay(z: Array) -> Array:
  """exp(-z) to third order, which is all that the edge, at z = 0, needs."""
  return 1 - z * (1 - z / 2 * (1 - z / 3))


def logpdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  r"""Log density of the gamma distribution, as :obj:`scipy.stats.gamma`.

  With ``z = (x - loc) / scale`` it is
  :math:`(a - 1) \log z - z - \log \Gamma(a) - \log \mathrm{scale}`.
  It is ``-inf`` below ``loc`` and at infinity, and NaN unless
  ``a`` and ``scale`` are positive.
  """
  args = promote_args_inexact("gamma.logpdf", x, a, loc, scale)
  return guard.evaluate(_DOMAIN, "logpdf", _logpdf, _logpdf_edge, *args)


def _logpdf(z: Array, a: Array, scale: Array) -> Array:
  return (a - 1) * lax.log(z) - z - (lax.lgamma(a) + lax.log(scale))


def _logpdf_edge(z: Array, a: Array, scale: Array) -> Array:
  return jnp.where(a == 1, -z - lax.log(scale), jnp.where(a < 1, np.inf, -np.inf))


def pdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  r"""Density of the gamma distribution, as :obj:`scipy.stats.gamma`.

  With ``z = (x - loc) / scale`` it is
  :math:`z^{a - 1} e^{-z} / (\Gamma(a) \, \mathrm{scale})`.
  It is 0 below ``loc`` and at infinity, and NaN unless
  ``a`` and ``scale`` are positive.
  """
  args = promote_args_inexact("gamma.pdf", x, a, loc, scale)
  return guard.evaluate(_DOMAIN, "pdf", _pdf, _pdf_edge, *args)


def _pdf(z: Array, a: Array, scale: Array) -> Array:
  return lax.exp(_logpdf(z, a, scale))


def _pdf_edge(z: Array, a: Array, scale: Array) -> Array:
  return jnp.where(a < 1, np.inf, jnp.where(a == 1, 1, jnp.where(a == 2, z, 0))
                   * _decay(z) / scale)


def cdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  r"""Distribution function of the gamma distribution, as :obj:`scipy.stats.gamma`.

  With ``z = (x - loc) / scale`` it is
  :math:`\gamma(a, z) / \Gamma(a)`.
  It is 0 up to ``loc`` and 1 at infinity, and NaN unless
  ``a`` and ``scale`` are positive.
  """
  args = promote_args_inexact("gamma.cdf", x, a, loc, scale)
  return guard.evaluate(_DOMAIN, "cdf", _cdf, _cdf_edge, *args)


def _cdf(z: Array, a: Array, scale: Array) -> Array:
  return lax.igamma(a, z)


def _cdf_edge(z: Array, a: Array, scale: Array) -> Array:
  return jnp.where(a == 1, 1 - _decay(z), 0)


def logcdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  r"""Log distribution function of the gamma distribution, as :obj:`scipy.stats.gamma`.

  With ``z = (x - loc) / scale`` it is
  :math:`\log (\gamma(a, z) / \Gamma(a))`.
  It is ``-inf`` up to ``loc`` and 0 at infinity, and NaN unless
  ``a`` and ``scale`` are positive.
  """
  args = promote_args_inexact("gamma.logcdf", x, a, loc, scale)
  return guard.evaluate(_DOMAIN, "logcdf", _logcdf, _logcdf_edge, *args)


def _logcdf(z: Array, a: Array, scale: Array) -> Array:
  return guard.log_probability(_cdf(z, a, scale))


def _logcdf_edge(z: Array, a: Array, scale: Array) -> Array:
  return lax.full_like(z, -np.inf)


def sf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  r"""Survival function of the gamma distribution, as :obj:`scipy.stats.gamma`.

  With ``z = (x - loc) / scale`` it is
  :math:`\Gamma(a, z) / \Gamma(a)`.
  It is 1 up to ``loc`` and 0 at infinity, and NaN unless
  ``a`` and ``scale`` are positive.
  """
  args = promote_args_inexact("gamma.sf", x, a, loc, scale)
  return guard.evaluate(_DOMAIN, "sf", _sf, _sf_edge, *args)


def _sf(z: Array, a: Array, scale: Array) -> Array:
  return lax.igammac(a, z)


def _sf_edge(z: Array, a: Array, scale: Array) -> Array:
  return jnp.where(a == 1, _decay(z), 1)


def logsf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
  r"""Log survival function of the gamma distribution, as :obj:`scipy.stats.gamma`.

  With ``z = (x - loc) / scale`` it is
  :math:`\log (\Gamma(a, z) / \Gamma(a))`.
  It is 0 up to ``loc`` and ``-inf`` at infinity, and NaN unless
  ``a`` and ``scale`` are positive.
  """
  args = promote_args_inexact("gamma.logsf", x, a, loc, scale)
  return guard.evaluate(_DOMAIN, "logsf", _logsf, _logsf_edge, *args)


def _logsf(z: Array, a: Array, scale: Array) -> Array:
  return guard.log_probability(_sf(z, a, scale))


def _logsf_edge(z: Array, a: Array, scale: Array) -> Array:
  return jnp.where(a == 1, -z, 0)
