r"""The Pareto distribution, with shape ``b > 0``, on ``[loc + scale, inf)``.

With :math:`z = (x - loc) / scale`, the density is :math:`b / (z^{b + 1} \, scale)`.
"""

import numpy as np
from jax._src import lax
from jax._src.fork.numerics.distributions.support.constraints import positive
from jax._src.fork.numerics.distributions.support.continuous import Continuous
from jax._src.fork.numerics.distributions.support.sides import CLOSED
from jax._src.fork.numerics.kernels.elementary import log1mexp

PARETO = Continuous(
    name="pareto", shapes={"b": positive},
    support=lambda b: (1., np.inf), limit=lambda b: (b == np.inf, 1.), lower_edge=CLOSED,
    logpdf=lambda z, b: lax.log(b) - (b + 1) * lax.log(z),
    logcdf=lambda z, b: log1mexp(-b * lax.log(z)), logsf=lambda z, b: -b * lax.log(z),
    cdf=lambda z, b: -lax.expm1(-b * lax.log(z)), sf=lambda z, b: lax.exp(-b * lax.log(z)),
    ppf=lambda q, b: lax.exp(-lax.log1p(-q) / b), isf=lambda q, b: lax.exp(-lax.log(q) / b))
