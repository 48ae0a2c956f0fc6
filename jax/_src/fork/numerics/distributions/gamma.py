r"""The gamma distribution, with shape ``a > 0``, on ``[loc, inf)``.

With :math:`z = (x - loc) / scale`, the density is
:math:`z^{a - 1} e^{-z} / (\Gamma(a) \, scale)`.
"""

import numpy as np
from jax._src import lax
from jax._src.fork.numerics.distributions.support.constraints import positive
from jax._src.fork.numerics.distributions.support.continuous import Continuous
from jax._src.fork.numerics.kernels import incomplete_gamma
from jax._src.fork.numerics.kernels.densities import gamma_logpdf
from jax._src.fork.numerics.kernels.elementary import LOG_2, logit
from jax._src.fork.numerics.kernels.selection import where

GAMMA = Continuous(
    name="gamma", shapes={"a": positive},
    support=lambda a: (0., np.inf), limit=lambda a: (a == np.inf, np.inf),
    lower_edge=lambda d, a: (a - 1, where(a == 3, -LOG_2, 0) - d),
    logpdf=lambda z, a: gamma_logpdf(a, z),
    logcdf=lambda z, a: incomplete_gamma.log_tails(a, z, lax.log(z))[0],
    logsf=lambda z, a: incomplete_gamma.log_tails(a, z, lax.log(z))[1],
    ppf=lambda q, a: incomplete_gamma.inverse(logit(q), a)[0],
    isf=lambda q, a: incomplete_gamma.inverse(-logit(q), a)[0], integrated=True)
