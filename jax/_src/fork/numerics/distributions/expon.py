r"""The exponential distribution, on ``[loc, inf)``.

With :math:`z = (x - loc) / scale`, the density is :math:`e^{-z} / scale`.
"""

import numpy as np
from jax._src import lax
from jax._src.fork.numerics.distributions.support.continuous import Continuous
from jax._src.fork.numerics.distributions.support.sides import CLOSED
from jax._src.fork.numerics.kernels.elementary import log1mexp

EXPON = Continuous(
    name="expon", support=lambda: (0., np.inf), lower_edge=CLOSED,
    logpdf=lambda z: -z,
    logcdf=lambda z: log1mexp(-z), logsf=lambda z: -z,
    cdf=lambda z: -lax.expm1(-z), sf=lambda z: lax.exp(-z),
    ppf=lambda q: -lax.log1p(-q), isf=lambda q: -lax.log(q))
