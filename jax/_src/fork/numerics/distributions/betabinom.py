r"""The beta-binomial distribution, with ``n >= 0`` trials and shapes ``a > 0`` and ``b > 0``.

The mass at ``loc + k`` is :math:`\binom{n}{k} B(k + a, n - k + b) / B(a, b)`. Unlike SciPy's,
it extends to a fractional ``n``.
"""

from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.constraints import (
  finite_nonnegative,
  finite_positive,
)
from jax._src.fork.numerics.distributions.support.discrete import Discrete
from jax._src.fork.numerics.distributions.support.methods import Density
from jax._src.fork.numerics.kernels import summation
from jax._src.fork.numerics.kernels.densities import beta_logpdf_at
from jax._src.fork.numerics.kernels.elementary import LOG_2, both_tails, smallest
from jax._src.fork.numerics.kernels.selection import at_least, where
from jax._src.typing import Array


@api.jit
def _log_mass(k: Array, rest: Array, a: Array, b: Array) -> Array:
  """Bayes' rule holds at any p. At the posterior mean, its three terms are small."""
  total = k + a + rest + b
  p = [lax.stop_gradient(at_least(part / total, smallest(k))) for part in (k + a, rest + b)]
  likelihood = beta_logpdf_at(k + 1, rest + 1, *p) - lax.log1p(k + rest)
  return likelihood + (beta_logpdf_at(a, b, *p) - beta_logpdf_at(k + a, rest + b, *p))


def _logpmf(k: Array, n: Array, a: Array, b: Array) -> Array:
  return where(n == 0, 0, _log_mass(k, n - k, a, b))


@api.jit
def _log_tails(k: Array, n: Array, a: Array, b: Array) -> tuple[Array, Array]:
  # The upper tail is the lower one of n - k, with the shapes swapped.
  k, n, a, b = jnp.broadcast_arrays(k, lax.floor(n), a, b)
  first, second = jnp.stack([a, b]), jnp.stack([b, a])
  lower, upper = summation.log_sum(
      lambda j, rest: _log_mass(j, rest, first, second),
      lambda j, rest: lax.log(j / (j - 1 + first) * ((rest + second) / (rest + 1))),
      jnp.stack([k, n - k - 1]), jnp.stack([n - k, k + 1]))
  # A sum across the mode is reliable only if the other one shows it to be the smaller.
  by_lower = where((k + .5) * b < (n - k - .5) * a, lower < -LOG_2, upper > -LOG_2)
  return both_tails(where(by_lower, lower, upper), by_lower)


BETABINOM = Discrete(
    name="betabinom", shapes={"n": finite_nonnegative, "a": finite_positive, "b": finite_positive},
    support=lambda n, a, b: (0., lax.floor(n)),
    logpmf=_logpmf, log_tails=_log_tails, strongly_typed=(Density,))
