"""A NaN is reported at the primitive that made it.

  checkify.checkify(lax.linalg.cholesky, checkify.nan_checks)(-jnp.eye(2))

As on stock, a NaN that comes in from outside is reported by the first arithmetic that
it meets. So an operation that cannot make a NaN is skipped only if its operands are clean.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import ad_util, checkify, core, dtypes
from jax._src.fork.base import releases
from jax._src.fork.checks import arrays, booleans, division, errors, strict
from jax._src.fork.checks.context import Context, Result
from jax._src.fork.checks.errors import Enabled
from jax._src.fork.checks.nan_flow import Facts
from jax._src.lax import (
  convolution,
  exp_log,
  lax,
  linalg,
  parallel,
  special,
  trig,
  windowed_reductions,
)
from jax._src.lax.control_flow import loops
from jax._src.lax.fft import fft_p
from jax._src.lax.scaled_dot import scaled_dot_p
from jax._src.random import core as random

# Elementwise, and defined on the whole real line and at both infinities.
TOTAL = frozenset({
    lax.asinh_p, lax.atan_p, lax.atan2_p, lax.cbrt_p, lax.cosh_p, lax.exp_p, lax.exp2_p,
    lax.expm1_p, lax.integer_pow_p, lax.logistic_p, lax.sinh_p, lax.tanh_p, special.erf_p,
})
# The same, but stock lets a NaN pass through them unreported.
LENIENT = frozenset({
    lax.abs_p, lax.neg_p, lax.nextafter_p, lax.one_minus_square_p, lax.reduce_precision_p,
    lax.square_p,
})
# Elementwise, and undefined somewhere.
PARTIAL = frozenset({
    ad_util.add_jaxvals_p, lax.acos_p, lax.acosh_p, lax.add_p, lax.asin_p, lax.atanh_p, lax.cos_p,
    lax.div_p, lax.fma_p, lax.fmuladd_p, lax.log_p, lax.log1p_p, lax.log2_p, lax.mul_p,
    lax.polynomial_p, lax.pow_p, lax.rem_p, lax.rsqrt_p, lax.sin_p, lax.sqrt_p, lax.sub_p,
    lax.tan_p, exp_log.exp2m1_p, exp_log.log2p1_p, special.bessel_i0e_p, special.bessel_i1e_p,
    special.digamma_p, special.erf_inv_p, special.erfc_p, special.igamma_grad_a_p,
    special.igamma_p, special.igammac_p, special.lgamma_p, special.polygamma_p,
    special.regularized_incomplete_beta_p, special.zeta_p, trig.acospi_p, trig.asinpi_p,
    trig.atan2pi_p, trig.atanpi_p, trig.cospi_p, trig.sinpi_p, trig.tanpi_p, random._gamma_grad_p,
})
# Each result depends on many elements.
BULK = frozenset({
    lax.dot_general_p, lax.ragged_dot_general_p, lax.reduce_p, lax.reduce_prod_p, lax.reduce_sum_p,
    lax.rng_uniform_p, convolution.conv_general_dilated_p, fft_p, scaled_dot_p,
    loops.cumlogsumexp_p, loops.cumprod_p, loops.cumsum_p, random.random_gamma_p,
    windowed_reductions.reduce_window_p, windowed_reductions.reduce_window_sum_p,
    windowed_reductions.select_and_scatter_add_p, windowed_reductions.select_and_scatter_p,
    parallel.psum_done_p, parallel.psum_invariant_p, parallel.psum_p,
    parallel.reduce_scatter_done_p, parallel.reduce_scatter_p, parallel.unreduced_psum_p,
    parallel.unreduced_reduce_scatter_p,
    linalg.cholesky_p, linalg.cholesky_update_p, linalg.eig_p, linalg.eigh_p, linalg.geqp3_p,
    linalg.geqrf_p, linalg.hessenberg_p, linalg.householder_product_p, linalg.lu_p, linalg.ormqr_p,
    linalg.qr_p, linalg.schur_p, linalg.svd_p, linalg.symmetric_product_p,
    linalg.triangular_solve_p, linalg.tridiagonal_p, linalg.tridiagonal_solve_p,
    *releases.later_products(),
})
# For real numbers, a NaN anywhere in any operand gives a NaN somewhere in the result.
# To leave a primitive out costs a test; to list one wrongly hides errors.
CARRIERS = frozenset({
    ad_util.add_jaxvals_p, lax.abs_p, lax.add_p, lax.cos_p, lax.div_p, lax.dot_general_p, lax.exp_p,
    lax.expm1_p, lax.integer_pow_p, lax.log_p, lax.log1p_p, lax.logistic_p, lax.mul_p, lax.neg_p,
    lax.one_minus_square_p, lax.reduce_sum_p, lax.rsqrt_p, lax.sin_p, lax.sqrt_p, lax.square_p,
    lax.sub_p, lax.tanh_p, loops.cumsum_p, special.erf_p, special.erfc_p,
})
_SUMS = (ad_util.add_jaxvals_p, lax.add_p)


def check(ctx: Context, error: checkify.Error, enabled: Enabled, name: str, outs: Sequence[Any],
          unless_in: Sequence[Any] = ()) -> checkify.Error:
  """Reports a NaN in `outs`, unless there is one in `unless_in` already."""
  if checkify.NaNError not in enabled or not (outs := arrays.inexact(outs)):
    return error
  excuses = [x for x in arrays.inexact(unless_in) if not ctx.flow.is_clean([x])]
  for x in outs:
    ctx.flow.learn(x, ctx.flow.cleanness(excuses))
  if ctx.screening and not excuses:
    for x in outs:
      ctx.flow.test_later(x)
    return error
  failed = arrays.either(map(arrays.has_nan, outs))
  if excuses:
    failed = lax.bitwise_and(failed, lax.bitwise_not(arrays.either(map(arrays.has_nan, excuses))))
  return errors.assert_func(ctx, error, failed, checkify.NaNError(checkify.get_traceback(), name))


def _is_total(ctx: Context, primitive: core.Primitive, operands: Sequence[Any]) -> bool:
  """Whether these real operands give a NaN only if they hold one."""
  finite = [(i, value) for i, value in enumerate(map(arrays.constant, operands))
            if value is not None and np.isfinite(value)]
  nonzero = [i for i, _ in finite if Facts.NONZERO in ctx.flow.facts(operands[i])]
  if primitive in (*_SUMS, lax.sub_p):
    return bool(finite)
  if primitive is lax.mul_p:
    return bool(nonzero) or operands[0] is operands[1]
  if primitive is lax.div_p:
    return bool(nonzero)
  return primitive in TOTAL


def _sign_facts(ctx: Context, primitive: core.Primitive, operands: Sequence[Any]) -> Facts:
  """Enough to see that `sqrt(v) + epsilon` is no zero divisor."""
  if primitive in (lax.abs_p, lax.exp_p, lax.sqrt_p, lax.square_p):
    return Facts.NONNEGATIVE
  if primitive in _SUMS:
    x, y = map(ctx.flow.facts, operands)
    if Facts.NONNEGATIVE in x & y:
      return Facts.NONNEGATIVE | ((x | y) & Facts.NONZERO)
  return Facts.NONE


def _carried(ctx: Context, primitive: core.Primitive, operands: Sequence[Any],
             params: dict[str, Any]) -> list[Any]:
  if primitive not in CARRIERS or params.get("y") == 0:
    return []
  if primitive is lax.mul_p or (primitive is lax.dot_general_p
                                and not booleans.is_matmul(operands, params["dimension_numbers"])):
    is_mask = lambda x: Facts.MASK in ctx.flow.facts(x) or arrays.is_kind(x, np.bool_)
    operands = [x for x, other in zip(operands, operands[::-1]) if x is other or not is_mask(other)]
  return arrays.inexact(operands)


def _check_arithmetic(ctx: Context, error: checkify.Error, enabled: Enabled,
                      primitive: core.Primitive, operands: Sequence[Any], outs: Sequence[Any],
                      params: dict[str, Any]) -> checkify.Error:
  if not (outs := arrays.inexact(outs)):
    return error
  real = not any(arrays.is_kind(x, np.complexfloating) for x in (*operands, *outs))
  if not real or not _has_infinity(outs[0]):
    return check(ctx, error, enabled, primitive.name, outs,
                 operands if primitive in LENIENT else ())

  ctx.flow.carries(_carried(ctx, primitive, operands, params), outs)
  clean = ctx.flow.is_clean(operands)
  if primitive not in LENIENT and not _is_total(ctx, primitive, operands):
    error, clean = check(ctx, error, enabled, primitive.name, outs), True
  elif primitive not in LENIENT and not clean:
    # The operands tell the same, and leave the operation free to fuse.
    unknown = [x for x in operands if not ctx.flow.is_clean([x])]
    tested = outs if ctx.screening or params.get("y") == 0 else unknown
    error, clean = check(ctx, error, enabled, primitive.name, tested), True
  facts = _sign_facts(ctx, primitive, operands) | (
      Facts.CLEAN if clean else ctx.flow.cleanness(operands))
  for x in outs:
    ctx.flow.learn(x, facts)
  return error


def _has_infinity(x: Any) -> bool:
  """The smallest float types overflow to NaN, or have no NaN at all."""
  dtype = core.typeof(x).dtype
  return dtypes.issubdtype(dtype, np.complexfloating) or dtypes.supports_inf(dtype)


def arithmetic_rule(primitive: core.Primitive, ctx: Context, error: checkify.Error,
                    enabled: Enabled, /, *operands: Any, **params: Any) -> Result:
  out = primitive.bind(*operands, **params)
  outs = out if primitive.multiple_results else [out]
  # Stock reports a float remainder by zero as a NaN, and that comes first.
  if primitive is not lax.rem_p:
    error = division.check(ctx, error, enabled, primitive, operands, params)
  error = _check_arithmetic(ctx, error, enabled, primitive, operands, outs, params)
  if primitive is lax.rem_p:
    error = division.check(ctx, error, enabled, primitive, operands, params)
  error = strict.check_infs(ctx, error, enabled, primitive.name, operands, outs,
                            elementwise=primitive not in BULK,
                            axes=params.get("axes") if primitive in strict.REDUCTIONS else None)
  return strict.check_overflow(ctx, error, enabled, primitive, operands, out, params), out

for _primitive in TOTAL | LENIENT | PARTIAL | BULK:
  checkify.error_checks[_primitive] = functools.partial(arithmetic_rule, _primitive)

# Stock blames these for a NaN that they only move.
for _primitive in (lax.pad_p, loops.cummax_p, loops.cummin_p):
  del checkify.error_checks[_primitive]


def _convert_rule(ctx: Context, error: checkify.Error, enabled: Enabled, x: Any,
                  **params: Any) -> Result:
  primitive = lax.convert_element_type_p
  out = primitive.bind(x, **params)
  if out is x:
    return error, out
  if not arrays.is_kind(out, np.inexact):
    return strict.check_cast(ctx, error, enabled, x, out), out
  if not _has_infinity(out):
    return check(ctx, error, enabled, primitive.name, [out], unless_in=[x]), out
  if arrays.is_kind(x, np.inexact):
    ctx.flow.learn(out, ctx.flow.facts(x) & ~Facts.NONZERO)
    ctx.flow.carries([x] if arrays.is_kind(x, np.floating) else [], [out])
  else:
    ctx.flow.learn(out, Facts.CLEAN)
  return strict.check_infs(ctx, error, enabled, primitive.name, [x], [out], elementwise=True), out

checkify.error_checks[lax.convert_element_type_p] = _convert_rule


def check_results(primitive: core.Primitive, ctx: Context, error: checkify.Error, enabled: Enabled,
                  /, *operands: Any, **params: Any) -> Result:
  """For a primitive that may do anything: it must not be the first to have a NaN."""
  out = primitive.bind(*operands, **primitive.get_bind_params(params))
  outs = out if primitive.multiple_results else [out]
  error = check(ctx, error, enabled, primitive.name, outs, unless_in=operands)
  return strict.check_infs(ctx, error, enabled, primitive.name, operands, outs), out
