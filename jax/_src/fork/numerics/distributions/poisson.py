r"""The Poisson distribution, with mean ``mu >= 0``.

The mass at ``loc + k`` is :math:`\mu^k e^{-\mu} / k!`.
"""

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.constraints import nonnegative
from jax._src.fork.numerics.distributions.support.discrete import Collapse, Discrete
from jax._src.fork.numerics.kernels import incomplete_gamma
from jax._src.fork.numerics.kernels.densities import gamma_logpdf
from jax._src.fork.numerics.kernels.edges import STEEP, infinite_slopes
from jax._src.fork.numerics.kernels.elementary import LOG_2PI, exp
from jax._src.fork.numerics.kernels.pointwise import Formula, pointwise
from jax._src.fork.numerics.kernels.selection import nan_where, where
from jax._src.fork.numerics.kernels.series import horner
from jax._src.fork.numerics.kernels.wrapping import public
from jax._src.typing import Array


def _collapse(mu: Array) -> Collapse:
  d = where(mu == 0, mu, 0)
  return Collapse(mu == 0, 0., True, d, -d, d * d / 2)


def _log_tails(k: Array, mu: Array) -> tuple[Array, Array]:
  upper, lower = incomplete_gamma.log_tails(k + 1, mu, lax.log(mu))
  return lower, upper


def _logpmf(k: Array, mu: Array) -> Array:
  return gamma_logpdf(k + 1, mu)


def _tail(upper: bool) -> Formula:
  return pointwise(lambda k, mu: exp(_log_tails(k, mu)[upper]), None,
                   lambda _, k, mu: (1 if upper else -1) * exp(_logpmf(k, mu)))


POISSON = Discrete(
    name="poisson", shapes={"mu": nonnegative},
    support=lambda mu: (0., np.inf), limit=lambda mu: (mu == np.inf, np.inf),
    collapse=_collapse, logpmf=_logpmf, log_tails=_log_tails, cdf=_tail(False), sf=_tail(True))


def _entropy(mu: Array, loc: Array) -> Array:
  summed, large = (mu > 0) & (mu < 100), mu >= 100
  rate, inverse = where(summed, mu, 1), 1 / where(large, mu, 1)

  def add(total: Array, k: Array) -> tuple[Array, None]:
    log_mass = gamma_logpdf(k + 1, rate)
    return total - exp(log_mass) * log_mass, None

  total, _ = lax.scan(add, lax.full_like(mu, 0), lax.iota(mu.dtype, 200))
  asymptote = (1 + LOG_2PI + lax.log(where(large, mu, 1))) / 2 - horner(
      inverse, [0, 1 / 12, 1 / 24, 19 / 360, 9 / 80, 863 / 2520, 1375 / 1008])
  result = nan_where(~(mu >= 0), where(summed, total, where(large, asymptote, 0)))
  result += infinite_slopes(mu, where(mu == 0, STEEP, 0))
  return jnp.broadcast_arrays(result, loc)[0]


entropy = public("poisson.entropy", pointwise(_entropy), strong=True)
