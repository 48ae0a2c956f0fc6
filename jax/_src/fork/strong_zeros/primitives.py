"""For each product, a primitive in which zero wins.

A twin is transformed by the rules of its original, run with its linear operands
tracked, so that they bind twins again. That is why higher derivatives stay strong.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import core, dispatch, lax
from jax._src.fork.strong_zeros import arithmetic, rewrite, tracking
from jax._src.fork.strong_zeros.flag import strong_zeros as strong_zeros
from jax._src.interpreters import ad, batching, mlir
from jax._src.lax import lax as lax_internal


def _define(original: core.Primitive, linear: slice, compute: Callable[..., Any]) -> None:
  twin = core.Primitive(f"strong_{original.name}")
  rewrite.twins[original] = rewrite.Twin(twin, linear)
  twin.def_impl(functools.partial(dispatch.apply_primitive, twin))
  twin.def_effectful_abstract_eval(original.abstract_eval)
  mlir.register_lowering(twin, mlir.lower_fun(compute, multiple_results=False))

  def adopt_linear(trace: tracking.TangentTrace, operands: Sequence[Any]) -> list[Any]:
    operands = list(operands)
    operands[linear] = map(trace.adopt, operands[linear])
    return operands

  def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    with tracking.tracking() as trace:
      return ad.primitive_jvps[original](
          adopt_linear(trace, primals), list(map(trace.adopt, tangents)), **params)

  def transpose(cotangent: Any, *operands: Any, **params: Any) -> Any:
    with tracking.tracking() as trace:
      return transposes[original](trace.adopt(cotangent), *operands, **params)

  def batch(axis_data: Any, operands: Sequence[Any], dims: Sequence[Any], **params: Any) -> Any:
    with tracking.tracking() as trace:
      return batching.fancy_primitive_batchers[original](
          axis_data, adopt_linear(trace, operands), dims, **params)

  ad.primitive_jvps[twin] = jvp
  transposes = ad.fancy_transposes if original in ad.fancy_transposes else ad.primitive_transposes
  transposes[twin] = transpose
  batching.fancy_primitive_batchers[twin] = batch


_FACTORS = slice(0, 2)

_define(lax.mul_p, _FACTORS, arithmetic.mul)
_define(lax.div_p, slice(0, 1), arithmetic.div)
_define(lax_internal.polynomial_p, slice(1, None), arithmetic.polynomial)
_define(lax.scatter_mul_p, slice(0, 3, 2),
        functools.partial(arithmetic.scatter_mul, lax.scatter_mul_p))
_define(lax.linalg.triangular_solve_p, slice(1, 2), arithmetic.triangular_solve)
_define(lax.linalg.tridiagonal_solve_p, slice(3, 4), arithmetic.tridiagonal_solve)
for _original in (lax_internal.fma_p, lax_internal.fmuladd_p):
  _define(_original, _FACTORS, functools.partial(arithmetic.multiply_add, _original))
for _original in (lax.dot_general_p, lax.conv_general_dilated_p,
                  lax_internal.ragged_dot_general_p):
  _define(_original, _FACTORS, functools.partial(arithmetic.contraction, _original))
