"""What our formulas for `jax.scipy` need, and TPU kernels lack on stock.

  def kernel(x, out):
    out[...] = jax.scipy.stats.norm.logpdf(x[...])
"""

from __future__ import annotations

from typing import Any

from jax._src import custom_derivatives, lax
from jax._src.fork.backends import compositions
from jax._src.lax import trig
from jax._src.pallas.mosaic import lowering


@lowering.register_lowering_rule(custom_derivatives.custom_jvp_call_p)
def _custom_jvp_call_rule(ctx: Any, *operands: Any, symbolic_zeros: bool, **params: Any) -> Any:
  """Stock refuses the option, although it lowers only the function and not its rule."""
  return lowering._custom_jvp_call_lowering_rule(ctx, *operands, symbolic_zeros=False, **params)


for _primitive in (lax.expm1_p, lax.lgamma_p, trig.sinpi_p, trig.cospi_p):
  lowering.register_lowering_rule(_primitive)(lowering.lower_fun(compositions.FORMULAS[_primitive]))
