r"""The wrapped Cauchy distribution, with ``0 < c < 1``, on :math:`0 \le z \le 2 \pi`.

With :math:`z = (x - loc) / scale`, the density is
:math:`(1 - c^2) / (2 \pi (1 + c^2 - 2 c \cos z) \, scale)`.
"""

import functools
import math

from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.constraints import open_unit_interval
from jax._src.fork.numerics.distributions.support.continuous import Continuous
from jax._src.fork.numerics.distributions.support.sides import SMOOTH
from jax._src.fork.numerics.kernels.elementary import log_share
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array


def _logpdf(z: Array, c: Array) -> Array:
  spread = lax.square(1 - c) + 4 * c * lax.square(lax.sin(z / 2))
  return lax.log((1 - c) * (1 + c) / (2 * math.pi)) - lax.log(spread)


def _tail(sign: int, z: Array, c: Array) -> Array:
  return jnp.arctan2((1 + c) * lax.sin(z / 2), sign * (1 - c) * lax.cos(z / 2)) / math.pi


_cdf, _sf = functools.partial(_tail, 1), functools.partial(_tail, -1)


def _quantile(below: Array, above: Array, c: Array) -> Array:
  p = where(below < above, below, above)
  cosine = where(below < above, 1, -1) * lax.cospi(p)
  return 2 * jnp.arctan2((1 - c) * lax.sinpi(p), (1 + c) * cosine)


WRAPCAUCHY = Continuous(
    name="wrapcauchy", shapes={"c": open_unit_interval},
    support=lambda c: (0., 2 * math.pi), lower_edge=SMOOTH, upper_edge=SMOOTH,
    logpdf=_logpdf, cdf=_cdf, sf=_sf,
    logcdf=lambda z, c: log_share(_cdf(z, c), _sf(z, c)),
    logsf=lambda z, c: log_share(_sf(z, c), _cdf(z, c)),
    ppf=lambda q, c: _quantile(q, 1 - q, c), isf=lambda q, c: _quantile(1 - q, q, c))
