"""What our formulas for `jax.scipy` and `jax.nn` need, and Triton kernels lack on stock.

  def kernel(x, out):
    out[...] = jax.scipy.stats.expon.logpdf(x[...])
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax._src import lax
from jax._src.fork.backends import compositions
from jax._src.fork.base.hooks import Function
from jax._src.pallas.triton import lowering

_rules = lowering.triton_lowering_rules


def _with_literals_lowered(rule: Function, ctx: Any, *operands: Any) -> Any:
  """Stock fails on a literal, or gives a weakly typed one the type of the predicate."""
  return rule(ctx, *map(lowering._ensure_ir_value, operands, ctx.avals_in))

for _primitive in (lax.not_p, lax.select_n_p):
  _rules[_primitive] = functools.partial(_with_literals_lowered, _rules[_primitive])

for _primitive in (lax.reduce_or_p, lax.round_p, lax.lax.fmuladd_p):
  _rules[_primitive] = lowering.lower_fun(compositions.FORMULAS[_primitive], multiple_results=False)

_rules[lax.lgamma_p] = lowering._make_dispatch_table("lgamma", **{
    platform: [lowering._Extern([dtype], symbol, dtype)
               for dtype, symbol in zip((np.float32, np.float64), symbols)]
    for platform, symbols in {"cuda": ("__nv_lgammaf", "__nv_lgamma"),
                              "rocm": ("__ocml_lgamma_f32", "__ocml_lgamma_f64")}.items()})
