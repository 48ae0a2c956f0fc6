"""What our formulas for `jax.scipy` and `jax.nn` need, and Mosaic GPU kernels lack on stock.

  def kernel(x, out):
    out[...] = jax.scipy.stats.expon.logpdf(x[...])
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax._src import ad_util, lax, pjit
from jax._src import numpy as jnp
from jax._src.fork.backends import compositions
from jax._src.fork.base.hooks import Function
from jax._src.pallas.mosaic_gpu import lowering


def _broadcasting_select(rule: Function, ctx: Any, *operands: Any) -> Any:
  if len({aval.shape for aval in ctx.avals_in}) == 1:
    return rule(ctx, *operands)
  return lowering._lower_fun(lambda *xs: lax.select_n(*jnp.broadcast_arrays(*xs)))(ctx, *operands)


def _not(rule: Function, ctx: Any, x: Any) -> Any:
  """Stock goes through an integer, and cannot convert a vector back."""
  if ctx.avals_in[0].dtype != np.bool_:
    return rule(ctx, x)
  return lowering._lower_fun(lambda x: lax.bitwise_xor(x, np.True_))(ctx, x)


def _identity(ctx: Any, x: Any, **_: Any) -> Any:
  """Unlike stock's rule for reshard, it takes a literal."""
  by_lanes = ctx.module_ctx.lowering_semantics == lowering.mgpu.LoweringSemantics.Lane
  lower_literal = lowering._ensure_fa if by_lanes else lowering._ensure_ir_value
  return lower_literal(x, ctx.avals_in[0].dtype)


for (_semantics, _), _rules in lowering.mosaic_lowering_rules.items():
  _rules[ad_util.stop_gradient_p] = _rules[pjit.reshard_p] = _identity
  for _primitive in (lax.expm1_p, lax.log1p_p, lax.floor_p, lax.ceil_p, lax.is_finite_p,
                     lax.reduce_or_p, lax.polynomial_p, lax.lax.fmuladd_p, ad_util.add_jaxvals_p):
    _rules.setdefault(_primitive, lowering._lower_fun(compositions.FORMULAS[_primitive]))
  if _semantics == lowering.mgpu.LoweringSemantics.Warpgroup:
    for _primitive, _mend in {lax.select_n_p: _broadcasting_select, lax.not_p: _not}.items():
      if _primitive in _rules:
        _rules[_primitive] = functools.partial(_mend, _rules[_primitive])

# It becomes a maximum, which needs shared memory.
lowering._resource_estimators[lax.reduce_or_p] = lowering._resource_estimators[lax.reduce_max_p]
