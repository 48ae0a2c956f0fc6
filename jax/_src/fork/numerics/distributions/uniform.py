"""The uniform distribution, on ``[loc, loc + scale]``."""

from jax._src import lax
from jax._src.fork.numerics.distributions.support.continuous import Continuous
from jax._src.fork.numerics.distributions.support.sides import CLOSED

UNIFORM = Continuous(
    name="uniform", support=lambda: (0., 1.), lower_edge=CLOSED, upper_edge=CLOSED,
    logpdf=lambda z: lax.full_like(z, 0),
    logcdf=lax.log, logsf=lambda z: lax.log1p(-z), cdf=lambda z: z, sf=lambda z: 1 - z,
    ppf=lambda q: q, isf=lambda q: 1 - q)
