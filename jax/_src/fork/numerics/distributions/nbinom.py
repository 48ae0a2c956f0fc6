r"""The negative binomial distribution: failures before success number ``n > 0``.

With ``0 < p <= 1``, the mass at ``loc + k`` is :math:`\binom{k + n - 1}{k} p^n (1 - p)^k`.
"""

import numpy as np
from jax._src import lax
from jax._src.fork.numerics.distributions.support.constraints import (
  finite_positive,
  positive_probability,
)
from jax._src.fork.numerics.distributions.support.discrete import Collapse, Discrete
from jax._src.fork.numerics.distributions.support.methods import Density
from jax._src.fork.numerics.kernels import incomplete_beta
from jax._src.fork.numerics.kernels.densities import beta_logpdf
from jax._src.fork.numerics.kernels.pointwise import pointwise, quotient
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array


def collapse(n: Array, p: Array) -> Collapse:
  d = where(p == 1, 1 - p, 0)
  return Collapse(p == 1, 0., True, d, -n * (d + lax.square(d) / 2), n * d * ((n + 1) * d) / 2)


def _log_mass(k: Array, n: Array, p: Array) -> Array:
  result = beta_logpdf(n, k + 1, p) + lax.log(p) - lax.log(n + k)
  return where(k == 0, n * lax.log(p), result)


# Through the beta density, the slope in p would be (n - 1) / p + 1 / p, which cancels at a small n.
_logpmf = pointwise(_log_mass, None, None, lambda _, k, n, p: quotient(n, p) - quotient(k, 1 - p))


def _log_tails(k: Array, n: Array, p: Array) -> tuple[Array, Array]:
  return incomplete_beta.log_tails(n, k + 1, incomplete_beta.Split.at(p))


NBINOM = Discrete(
    name="nbinom", shapes={"n": finite_positive, "p": positive_probability},
    support=lambda n, p: (0., np.inf), collapse=collapse,
    logpmf=_logpmf, log_tails=_log_tails, strongly_typed=(Density,))
