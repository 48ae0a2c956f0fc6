"""Rules for the rank-one update of a Cholesky factor, and for the symmetric product."""

from __future__ import annotations

from typing import Any

from jax._src import api
from jax._src import numpy as jnp
from jax._src.fork.linalg.matrices import precise
from jax._src.interpreters import ad
from jax._src.lax import linalg as lax_linalg
from jax._src.lax.control_flow import loops


@precise
def cholesky_update_jvp(primals: Any, tangents: Any) -> Any:
  """The new factor N has N^T N = R^T R + w w^T, and dN N^-1 is upper triangular."""
  (r, w), (r_change, w_change) = primals, map(ad.instantiate_zeros, tangents)
  new = lax_linalg.cholesky_update_p.bind(r, w)
  over_new = lambda top, last: lax_linalg.triangular_solve(new, jnp.vstack([jnp.triu(top), last]))
  half = over_new(r, w).T @ over_new(r_change, w_change)
  return new, (jnp.triu(half) + jnp.triu(half.T, 1)) @ jnp.triu(new)


def cholesky_update_batcher(operands: Any, axes: Any) -> Any:
  """The GPU's kernel takes one matrix at a time."""
  size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
  stacks = [jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
            for x, axis in zip(operands, axes)]
  return loops.map(lambda pair: lax_linalg.cholesky_update_p.bind(*pair), stacks), 0


def symmetric_product_jvp(primals: Any, tangents: Any, *, alpha: float, beta: float) -> Any:
  formula = precise(lambda a, c: alpha * (a @ a.mT) + beta * c)
  change = api.jvp(formula, tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))[1]
  return lax_linalg.symmetric_product_p.bind(*primals, alpha=alpha, beta=beta), change
