r"""The Gumbel distribution of minima, which is skewed to the left.

With :math:`z = (x - loc) / scale`, the density is :math:`\exp(z - e^z) / scale`.
"""

from typing import Any

from jax._src.fork.numerics.distributions import gumbel_r
from jax._src.fork.numerics.distributions.support.continuous import Continuous, mirrored, negated

_MAXIMA: Any = gumbel_r.GUMBEL_R
GUMBEL_L = Continuous(
    name="gumbel_l",
    logpdf=mirrored(_MAXIMA.logpdf), overflows=mirrored(_MAXIMA.overflows),
    logcdf=mirrored(_MAXIMA.logsf), logsf=mirrored(_MAXIMA.logcdf),
    cdf=mirrored(_MAXIMA.sf), sf=mirrored(_MAXIMA.cdf),
    ppf=negated(_MAXIMA.isf), isf=negated(_MAXIMA.ppf))
