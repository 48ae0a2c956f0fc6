"""BFGS starts afresh where rounding has wiped out its estimate of the curvature along the gradient.

  minimize(lambda x: 1e9 * x @ x, jnp.ones(2), method="BFGS")

The estimate of the inverse Hessian starts as the identity, beside which a steep direction's 1e-9
is lost. The next direction then does not lead downhill, and no line search can succeed.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax._src import ad_util, api, config, core, dtypes, lax, tree_util
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function
from jax._src.typing import Array


def _has_lost_curvature(run: Any) -> Array:
  def form(matrix: Array, vector: Array) -> Array:
    return (vector[:, None] * matrix * vector[None]).sum()

  rounding = float(dtypes.finfo(run.H_k.dtype).eps) * form(abs(run.H_k), abs(run.g_k))
  return run.failed & ~run.converged & (form(run.H_k, run.g_k) < 16 * rounding)


def restarting(stock: Function) -> Function:
  @functools.wraps(stock)
  def minimize_bfgs(fun: Function, x0: Array, maxiter: Any = None, *args: Any,
                    **kwargs: Any) -> Any:
    budget = 200 * np.size(x0) if maxiter is None else maxiter

    def run(x: Array, done: Any) -> Any:
      return stock(fun, x, budget - done, *args, **kwargs)

    def go_on(state: tuple[Any, Any]) -> tuple[Any, Any]:
      last = state[0]
      new = run(last.x_k, last.k)
      better = (last.nfev == 0) | new.converged | (new.f_k < last.f_k)
      best = tree_util.tree_map(functools.partial(jnp.where, better), new, last)
      best = best._replace(k=last.k + new.k, nfev=last.nfev + new.nfev, ngev=last.ngev + new.ngev)
      return best, better & _has_lost_curvature(new) & (best.k < budget)

    if config.disable_jit.value:  # Then `fun` need not be fit for tracing.
      first = run(x0, 0)
      return lax.while_loop(lambda state: state[1], go_on, (first, _has_lost_curvature(first)))[0]
    # The first run is inside the loop too, so that `fun` is compiled no more often than on stock.
    blank = tree_util.tree_map(lambda x: ad_util.zeros_like_aval(core.shaped_abstractify(x)),
                               api.eval_shape(lambda: run(x0, 0)))
    return lax.while_loop(lambda state: state[1], go_on, (blank._replace(x_k=x0), True))[0]
  return minimize_bfgs
