r"""The chi-square distribution, with ``df > 0`` degrees of freedom, on ``[loc, inf)``.

It is the gamma distribution with shape ``df / 2`` and twice the scale.
"""

from jax._src.fork.numerics.distributions import gamma
from jax._src.fork.numerics.distributions.support.constraints import positive
from jax._src.fork.numerics.distributions.support.distribution import Distribution
from jax._src.fork.numerics.distributions.support.methods import Method
from jax._src.typing import Array


class _ChiSquare(Distribution):
  def extended(self, method: Method, *args: Array) -> Array:
    x, df, loc, scale = args
    return gamma.GAMMA.extended(method, x, df / 2, loc, 2 * scale)

  def needs_rule(self, method: Method) -> bool:
    return gamma.GAMMA.needs_rule(method)


CHI2 = _ChiSquare(name="chi2", shapes={"df": positive})
