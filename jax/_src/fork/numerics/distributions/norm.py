r"""The normal distribution, with mean ``loc`` and standard deviation ``scale``.

With :math:`z = (x - loc) / scale`, the density is
:math:`e^{-z^2 / 2} / (\sqrt{2 \pi} \, scale)`.
"""

from jax._src import numpy as jnp
from jax._src.fork.numerics.distributions.support.continuous import symmetric
from jax._src.fork.numerics.distributions.support.methods import ISF, PPF, Tail
from jax._src.fork.numerics.kernels.elementary import LOG_2PI
from jax._src.scipy import special
from jax._src.typing import Array, ArrayLike

NORM = symmetric(
    name="norm", logpdf=lambda z: -z / 2 * z - LOG_2PI / 2,
    logcdf=special.log_ndtr, cdf=special.ndtr, ppf=special.ndtri, strongly_typed=(Tail,))


# As on stock, the quantiles have the default float type.
def ppf(q: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> Array:
  return jnp.asarray(NORM.evaluate(PPF, q, loc, scale), float)


def isf(q: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> Array:
  return jnp.asarray(NORM.evaluate(ISF, q, loc, scale), float)
