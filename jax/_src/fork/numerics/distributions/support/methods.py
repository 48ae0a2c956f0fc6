"""The public methods of a distribution, as three kinds."""

from typing import NamedTuple

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array


class Density(NamedTuple):
  """A density or a mass function."""
  name: str
  log: bool

  def outside(self, z: Array, upper_end: Array | float) -> Array:
    """The value outside any support, and NaN at a NaN."""
    return _keep_nan(z, lax.full_like(z, -np.inf if self.log else 0.))


class Tail(NamedTuple):
  name: str
  log: bool
  upper: bool

  def outside(self, z: Array, upper_end: Array | float) -> Array:
    """The value outside a support that stops at `upper_end`, and NaN at a NaN."""
    never, always = (-np.inf, 0.) if self.log else (0., 1.)
    before, after = (always, never) if self.upper else (never, always)
    result = lax.full_like(z, before)
    return _keep_nan(z, where(z >= upper_end, after, result))

  def is_empty_at(self, inward: int) -> bool:
    """Whether it holds no mass at the end from which the support lies in direction `inward`."""
    return self.upper == (inward < 0)


class Quantile(NamedTuple):
  name: str
  tail: Tail  # Of which it is the inverse.

  def shares(self, q: Array) -> tuple[Array, Array]:
    """The probabilities below and above the quantile. The smaller one is exact."""
    return (1 - q, q) if self.tail.upper else (q, 1 - q)


def _keep_nan(z: Array, result: Array) -> Array:
  return where(jnp.isnan(z), lax.stop_gradient(z), result)


Method = Density | Tail | Quantile

LOGPDF, PDF = Density("logpdf", log=True), Density("pdf", log=False)
LOGPMF, PMF = Density("logpmf", log=True), Density("pmf", log=False)
LOGCDF, CDF = Tail("logcdf", log=True, upper=False), Tail("cdf", log=False, upper=False)
LOGSF, SF = Tail("logsf", log=True, upper=True), Tail("sf", log=False, upper=True)
PPF, ISF = Quantile("ppf", CDF), Quantile("isf", SF)
