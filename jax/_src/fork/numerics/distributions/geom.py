r"""The geometric distribution: trials up to and including the first success.

With ``0 < p <= 1``, the mass at ``loc + k`` is :math:`(1 - p)^{k - 1} p`, for ``k >= 1``.
"""

import numpy as np
from jax._src import lax
from jax._src.fork.numerics.distributions import nbinom
from jax._src.fork.numerics.distributions.support.constraints import positive_probability
from jax._src.fork.numerics.distributions.support.discrete import Discrete
from jax._src.fork.numerics.kernels.elementary import log1mexp

GEOM = Discrete(
    name="geom", shapes={"p": positive_probability}, support=lambda p: (1., np.inf),
    collapse=lambda p: nbinom.collapse(lax.full_like(p, 1), p)._replace(point=1.),
    logpmf=lambda k, p: (k - 1) * lax.log1p(-p) + lax.log(p),
    log_tails=lambda k, p: (log1mexp(k * lax.log1p(-p)), k * lax.log1p(-p)))
