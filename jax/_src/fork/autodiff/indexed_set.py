"""Transposes `x.at[i].set(v)` where the indices may repeat. Stock's JVP says which update wins."""

from __future__ import annotations

import functools
from typing import Any

from jax._src import ad_util, core
from jax._src.fork.base.hooks import Function


def with_repeated_indices(stock: Function) -> Function:
  @functools.wraps(stock)
  def transpose(cotangent: Any, operand: Any, indices: Any, updates: Any, **params: Any) -> Any:
    from jax._src import api  # These import this module.
    from jax._src.interpreters import ad
    from jax._src.lax import slicing

    if params["unique_indices"] or params["update_jaxpr"] is not None:
      return stock(cotangent, operand, indices, updates, **params)
    zeros = [ad_util.zeros_like_aval(x.aval if ad.is_undefined_primal(x) else core.typeof(x))
             for x in (operand, updates)]
    _, pull_back = api.vjp(lambda x, v: slicing.scatter_p.bind(x, indices, v, **params), *zeros)
    of_operand, of_updates = pull_back(ad.instantiate_zeros(cotangent))
    return [of_operand, None, of_updates]
  return transpose
