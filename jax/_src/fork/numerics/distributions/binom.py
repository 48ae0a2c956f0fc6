r"""The binomial distribution: successes in ``n >= 0`` trials of probability ``p``.

The mass at ``loc + k`` is :math:`\binom{n}{k} p^k (1 - p)^{n - k}`. Unlike SciPy's, the
formulas extend to a fractional ``n``, and are differentiable in it.
"""

from jax._src import lax
from jax._src.fork.numerics.distributions.support.constraints import finite_nonnegative, probability
from jax._src.fork.numerics.distributions.support.discrete import Collapse, Discrete
from jax._src.fork.numerics.kernels import incomplete_beta
from jax._src.fork.numerics.kernels.densities import beta_logpdf
from jax._src.fork.numerics.kernels.pointwise import with_value
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array


def collapse(n: Array, p: Array) -> Collapse:
  d = where(p == 1, 1 - p, where(p == 0, p, 0))
  return Collapse((p == 0) | (p == 1), where(p == 1, lax.ceil(n), 0), p == 0, d,
                  -n * (d + lax.square(d) / 2), n * d * ((n - 1) * d) / 2)


def _logpmf(k: Array, n: Array, p: Array) -> Array:
  result = beta_logpdf(k + 1, n - k + 1, p) - lax.log1p(n)
  # At the ends the coefficient is 1, and its rounding would swamp a tiny answer.
  at_end = n * where(k == 0, lax.log1p(-p), lax.log(p))
  return with_value(where((k == 0) | (k == n), at_end, result), result)


def _log_tails(k: Array, n: Array, p: Array) -> tuple[Array, Array]:
  upper, lower = incomplete_beta.log_tails(k + 1, n - k, incomplete_beta.Split.at(p))
  return lower, upper


BINOM = Discrete(
    name="binom", shapes={"n": finite_nonnegative, "p": probability},
    support=lambda n, p: (0., lax.ceil(n)), collapse=collapse,
    logpmf=_logpmf, log_tails=_log_tails)
