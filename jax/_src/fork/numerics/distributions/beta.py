r"""The beta distribution, with shapes ``a > 0`` and ``b > 0``, on ``[loc, loc + scale]``.

With :math:`z = (x - loc) / scale`, the density is
:math:`z^{a - 1} (1 - z)^{b - 1} / (B(a, b) \, scale)`.
"""

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.constraints import positive
from jax._src.fork.numerics.distributions.support.continuous import Continuous
from jax._src.fork.numerics.distributions.support.methods import Density
from jax._src.fork.numerics.kernels import incomplete_beta
from jax._src.fork.numerics.kernels.densities import beta_logpdf
from jax._src.fork.numerics.kernels.elementary import logit
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array


def _edge(d: Array, a: Array, b: Array) -> tuple[Array, Array]:
  # 1 / B(a, b), for a = 1, 2 or 3.
  log = lax.log(b) + where(a > 1, lax.log1p(b), 0) + where(a > 2, lax.log1p(b / 2), 0)
  return a - 1, log - (b - 1) * d * (1 + d / 2)


def _log_tails(z: Array, a: Array, b: Array) -> tuple[Array, Array]:
  return incomplete_beta.log_tails(a, b, incomplete_beta.Split.at(z))


BETA = Continuous(
    name="beta", shapes={"a": positive, "b": positive},
    jointly=lambda a, b: (a < np.inf) | (b < np.inf),
    support=lambda a, b: (0., 1.), limit=lambda a, b: (jnp.maximum(a, b) == np.inf, a > b),
    lower_edge=_edge, upper_edge=lambda d, a, b: _edge(d, b, a),
    logpdf=lambda z, a, b: beta_logpdf(a, b, z),
    logcdf=lambda *args: _log_tails(*args)[0], logsf=lambda *args: _log_tails(*args)[1],
    ppf=lambda q, a, b: incomplete_beta.inverse(logit(q), a, b).x,
    isf=lambda q, a, b: incomplete_beta.inverse(-logit(q), a, b).x,
    integrated=True, strongly_typed=(Density,))
