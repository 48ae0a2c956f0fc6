"""The Bernoulli distribution: ``loc + 1`` with probability ``p``, else ``loc``."""

from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions import binom
from jax._src.fork.numerics.distributions.support.constraints import probability
from jax._src.fork.numerics.distributions.support.discrete import Discrete
from jax._src.fork.numerics.distributions.support.methods import PPF
from jax._src.fork.numerics.kernels.pointwise import pointwise, quotient
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array, ArrayLike

_logpmf = pointwise(lambda k, p: k * lax.log(p) + (1 - k) * lax.log1p(-p),
                    None, lambda _, k, p: quotient(k, p) - quotient(1 - k, 1 - p))

BERNOULLI = Discrete(
    name="bernoulli", shapes={"p": probability}, support=lambda p: (0., 1.),
    collapse=lambda p: binom.collapse(lax.full_like(p, 1), p),
    logpmf=_logpmf, log_tails=lambda k, p: (lax.log1p(-p), lax.log(p)),
    pmf=lambda k, p: where(k == 1, p, 1 - p), cdf=lambda k, p: 1 - p, sf=lambda k, p: p)


def ppf(q: ArrayLike, p: ArrayLike) -> Array:
  # At q = 0 SciPy gives -1, which would break a sampler that inverts uniform draws.
  return jnp.maximum(BERNOULLI.evaluate(PPF, q, p, 0), 0)
