"""The Dirichlet and multinomial distributions, right on the boundary and at large counts.

Each is a product of gamma or Poisson terms, conditioned on their sum. A coordinate of 0
contributes a power of itself, which is kept apart so that its slope survives:

  jax.grad(lambda p: multinomial.pmf(np.array([1, 2]), 3, jnp.array([p, 1 - p])))(0.)  # 3
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax._src import api, dtypes, lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels.densities import gamma_logpdf
from jax._src.fork.numerics.kernels.edges import STEEP, infinite_slopes, vanishing_power
from jax._src.fork.numerics.kernels.elementary import LOG_2, epsilon, exp, largest
from jax._src.fork.numerics.kernels.pointwise import Formula, with_value
from jax._src.fork.numerics.kernels.selection import at_most, nan_where, where
from jax._src.numpy.util import check_arraylike, promote_dtypes_inexact, promote_dtypes_numeric
from jax._src.typing import Array, ArrayLike


class _Density(NamedTuple):
  """exp(log_factor) times the product, along `axis`, of distance ** power."""
  log_factor: Array
  distance: Array  # 0, but with a derivative.
  power: Array
  axis: int
  inside: Array
  defined: Array
  log_of_zero: Array | float = -np.inf  # With its slopes, where the domain ends there.

  def evaluate(self, log: bool) -> Array:
    vanishes, diverges = (self.power > 0).any(self.axis), (self.power < 0).any(self.axis)
    if log:
      result = where(vanishes | ~self.inside, self.log_of_zero, self.log_factor)
    else:
      edges = vanishing_power(self.distance, self.power).prod(self.axis)
      # A factor that meets a 0 must not overflow.
      bounded = at_most(self.log_factor, .8 * math.log(largest(self.log_factor)))
      result = where(self.inside, exp(where(vanishes, bounded, self.log_factor)) * edges, 0)
    result = where(self.inside & diverges, np.inf, result)
    undefined = ~self.defined | (self.inside & vanishes & diverges)
    return nan_where(undefined, result)


def _dirichlet(x: Array, alpha: Array) -> _Density:
  if x.shape[0] != alpha.size:
    x = jnp.concatenate([x, 1 - x.sum(0, keepdims=True)])
  valid = ((alpha > 0) & (alpha < np.inf)).all()
  alpha = jnp.expand_dims(where(valid, alpha, 1), range(1, x.ndim))
  entry = (x >= 0) & (x < 2)
  share, n = where(entry, x, 0), alpha.sum()
  rate = where(n > 1, n, 1)  # Any will do, but a small one would flush tiny shares to 0.
  zero = share == 0
  terms = where(zero, (alpha - 1) * lax.log(rate) - lax.lgamma(alpha),
                gamma_logpdf(alpha, rate * where(zero, 1, share)))
  # The terms have a factor exp(-rate x), which is constant only within the simplex.
  excess = where(zero, 0, share).sum(0) - 1
  log_factor = (terms.sum(0) - gamma_logpdf(n, rate) + (alpha.size - 1) * lax.log(rate)
                + rate * with_value(lax.full_like(excess, 0), excess))
  inside = entry.all(0) & (jnp.abs(share.sum(0) - 1) < 1e-6)
  return _Density(log_factor, where(zero, share, 0), where(zero, alpha - 1, 0), 0,
                  inside, valid & ~jnp.isnan(x).any(0))


def _multinomial(x: Array, n: Array, p: Array) -> _Density:
  inside = (x >= 0).all(-1) & (x.sum(-1, dtype=x.dtype) == n)
  x, p = jnp.broadcast_arrays(jnp.maximum(x, 0).astype(p.dtype), p)
  entry = (p >= 0) & (p < np.inf)
  share, rate = where(entry, p, 1), jnp.maximum(x.sum(-1), 1)
  zero = share == 0
  terms = where(zero, x * lax.log(rate)[..., None] - where(x == 2, LOG_2, 0),
                gamma_logpdf(x + 1, rate[..., None] * where(zero, 1, share)))
  # Likewise exp(-rate p). An excess over 1 that is more than rounding stays in the result.
  excess = where(zero, 0, share).sum(-1) - 1
  rounded = jnp.abs(excess) < 4 * epsilon(p)
  log_factor = (terms.sum(-1) - gamma_logpdf(x.sum(-1) + 1, rate)
                + rate * with_value(where(rounded, 0, excess), excess))
  defined = entry.all(-1) & (n >= 0)
  impossible = zero & (x > 0) & (inside & defined)[..., None]
  return _Density(log_factor, where(zero, share, 0), where(zero, x, 0), -1, inside, defined,
                  infinite_slopes(share, where(impossible, STEEP, 0)).sum(-1) - np.inf)


@api.jit(static_argnums=(0, 1))
def _evaluate(density: Callable[..., _Density], log: bool, *args: Array) -> Array:
  """The last of `args` has the result's dtype."""
  dtype = args[-1].dtype
  wide = [arg.astype(np.float32) if arg.dtype == dtype and dtype.itemsize < 4 else arg
          for arg in args]
  return density(*wide).evaluate(log).astype(dtype)


def _from_gammas(log: bool, stock: Formula) -> Formula:
  @functools.wraps(stock)
  def density(x: ArrayLike, alpha: ArrayLike) -> Array:
    x, alpha = promote_dtypes_inexact(x, alpha)
    if alpha.ndim != 1 or not x.ndim or x.shape[0] not in (alpha.size, alpha.size - 1):
      return stock(x, alpha)  # Raises.
    return _evaluate(_dirichlet, log, x, alpha)

  return density


def _from_poissons(log: bool, stock: Formula) -> Formula:
  @functools.wraps(stock)
  def density(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Array:
    check_arraylike(f"multinomial.{stock.__name__}", x, n, p)
    x, n = promote_dtypes_numeric(x, n)
    if not dtypes.issubdtype(x.dtype, np.integer):
      return stock(x, n, p)  # Raises.
    return _evaluate(_multinomial, log, x, n, *promote_dtypes_inexact(p))

  return density


dirichlet_logpdf_from_gammas = functools.partial(_from_gammas, True)
dirichlet_pdf_from_gammas = functools.partial(_from_gammas, False)
multinomial_logpmf_from_poissons = functools.partial(_from_poissons, True)
multinomial_pmf_from_poissons = functools.partial(_from_poissons, False)
