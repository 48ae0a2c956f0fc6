"""Sums of a smooth mass function, in a bounded number of steps however many terms.

The terms at either end are added one by one. Those between are an integral, by the
Euler-Maclaurin formula, whose correction changes the weights of the two terms at each cut.
"""

import math

import numpy as np
from jax._src import lax
from jax._src import numpy as jnp
from jax._src.fork.numerics.kernels import quadrature
from jax._src.fork.numerics.kernels.elementary import epsilon
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array

_END = 129  # Terms at each end. The relative error of the formula is then under 1e-10.
_PANELS, _ORDER = 8, 16


def log_sum(log_term: Formula, log_step: Formula, last: Array, rest: Array) -> Array:
  """The log of the sum of `exp(log_term(j, n - j))` over j = 0, ..., last = n - rest.

  `log_step(j, n - j)` is the change in `log_term` from j to j - 1. As a density of
  logit(j / n), the terms must fall away from `last`, or nearly so.
  """
  long = last >= 2 * _END
  restart = where(long, _END - 1, last)
  at_last, at_restart = log_term(last, rest), log_term(restart, rest + (last - restart))

  def add_term(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
    total, change = state
    front, taken = long & (i >= _END), i.astype(last.dtype)
    j = where(front, 2 * _END - 1 - taken, last - taken)
    change, depth = where(long & (i == _END), 0, change), where(front, j, taken)
    weight = where(depth == _END - 1, 1 / 24, where(depth == _END - 2, 23 / 24, 1))
    term = where(front, at_restart, at_last) + (change + where(long, lax.log(weight), 0))
    step = log_step(jnp.maximum(j, 1), rest + where(front, last - j, taken))
    return where(j >= 0, jnp.logaddexp(total, term), total), change + step

  count = jnp.max(jnp.minimum(last + 1, 2 * _END), initial=0).astype(np.int32)
  start = lax.full_like(last, -np.inf), lax.full_like(last, 0)
  ends, _ = lax.fori_loop(np.int32(0), count, add_term, start)
  return _add_middle(log_term, ends, where(long, last, 2 * _END), rest, long)


def _add_middle(log_term: Formula, ends: Array, last: Array, rest: Array, long: Array) -> Array:
  n, cut = last + rest, _END - 1.5
  top = lax.log(last - cut) - lax.log(rest + cut)
  span = top - (math.log(cut) - lax.log(n - cut))
  steps = lambda count: (np.int32(0), where(long.any(), np.int32(count), np.int32(0)))

  def log_density(distance: Array) -> Array:
    below, above = lax.logistic(top - distance), lax.logistic(distance - top)
    return log_term(n * below, n * above) + lax.log(n * below * above)

  def narrow(i: Array, width: Array) -> Array:
    trial = width * lax.exp2(-lax.exp2(4 - i.astype(width.dtype)))
    return where(log_density(trial) < ends + math.log(epsilon(n)) - 4, trial, width)

  width = lax.fori_loop(*steps(8), narrow, span)
  nodes, weights = (jnp.asarray(column, n.dtype) for column in quadrature.rule(_ORDER))

  def add_node(i: Array, total: Array) -> Array:
    position = ((i // _ORDER).astype(n.dtype) + nodes[i % _ORDER]) / _PANELS
    term = log_density(position * width) + lax.log(width * weights[i % _ORDER] / _PANELS)
    return where(long, jnp.logaddexp(total, term), total)

  return lax.fori_loop(*steps(_PANELS * _ORDER), add_node, ends)
