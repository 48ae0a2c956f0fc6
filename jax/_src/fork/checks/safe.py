"""The primitives that need no check, each with the reason.

Every other primitive of JAX has a rule in `checkify.error_checks`, and a test holds a
new release to that. To add one, put it here, or in a table of `nans`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import (
  ad_checkpoint,
  ad_util,
  api,
  core,
  custom_derivatives,
  debugging,
  dispatch,
  lax,
  pjit,
  xla_metadata,
)
from jax._src.export import shape_poly
from jax._src.fork.base import releases
from jax._src.fork.checks import arrays, nan_flow, with_varying
from jax._src.lax import linalg, parallel
from jax._src.lax.control_flow import conditionals
from jax._src.random import core as random
from jax._src.random import philox2x32, philox4x32, prng, threefry2x32, threefry4x32
from jax._src.state import primitives as refs

_KEEPS = "keeps every NaN of its operands"
_PICKS = "picks among the elements of its operands"
_ROUNDS = "is finite for every finite number, and defined at infinity"

REASONS = {primitive: reason for reason, primitives in {
    _KEEPS: [
        lax.broadcast_in_dim_p, lax.concatenate_p, lax.copy_p, ad_checkpoint.name_p, core.pvary_p,
        lax.reshape_p, with_varying.retag_p, lax.rev_p, pjit.sharding_constraint_p, lax.split_p,
        with_varying.doubt_p,
        lax.squeeze_p, lax.lax.stack_p, ad_util.stop_gradient_p, lax.lax.tile_p, lax.transpose_p,
        lax.lax.unstack_p, lax.max_p, lax.min_p],
    _PICKS: [
        lax.slice_p, lax.select_n_p, lax.clamp_p, lax.pad_p, lax.reduce_max_p, lax.reduce_min_p,
        lax.reduce_window_max_p, lax.reduce_window_min_p, lax.cummax_p, lax.cummin_p,
        lax.select_and_gather_add_p],
    _ROUNDS: [
        lax.sign_p, lax.floor_p, lax.ceil_p, lax.round_p, lax.real_p, lax.imag_p, lax.conj_p,
        lax.complex_p],
    "reorders elements": [lax.sort_p, lax.top_k_p, lax.approx_top_k_p],
    "moves a value or changes only its type": [
        refs.broadcast_to_p, refs.create_linear_p, dispatch.device_put_p,
        pjit.layout_constraint_p, lax.optimization_barrier_p, refs.pin_p, parallel.preduced_p,
        core.reduced_vary_cast_p, pjit.relayout_p, core.stage_p, lax.lax.tie_p, refs.unpin_p,
        parallel.vary_unreduced_cast_p, refs.with_memory_space_constraint_p,
        xla_metadata.xla_metadata_value_p, *releases.later_copies()],
    "moves or picks elements between devices": [
        lax.all_gather_p, parallel.all_gather_done_p, parallel.all_gather_invariant_p,
        parallel.all_gather_reduced_p, parallel.all_gather_reduced_start_p,
        parallel.all_gather_start_p, lax.all_to_all_p, parallel.all_to_all_done_p,
        parallel.all_to_all_start_p, parallel.pbroadcast_p, parallel.pbroadcast_dynamic_p,
        lax.pmax_p, parallel.pmax_scatter_p, lax.pmin_p, parallel.pmin_scatter_p, lax.ppermute_p,
        parallel.ppermute_done_p, parallel.ppermute_start_p, parallel.precv_p, parallel.psend_p,
        lax.ragged_all_to_all_p, parallel.unreduced_pmax_p, parallel.unreduced_pmin_p],
    "starts a sum, which is checked when done": [
        parallel.psum_invariant_start_p, parallel.reduce_scatter_start_p],
    "compares or counts": [
        lax.eq_p, lax.ne_p, lax.ge_p, lax.gt_p, lax.le_p, lax.lt_p, lax.eq_to_p, lax.le_to_p,
        lax.lt_to_p, lax.is_finite_p, lax.argmax_p, lax.argmin_p,
        linalg.lu_pivots_to_permutation_p, arrays.any_lane_p],
    "works on bits, whatever they spell": [
        lax.and_p, lax.or_p, lax.xor_p, lax.not_p, lax.clz_p, lax.population_count_p,
        lax.lax.mulhi_p, parallel.pxor_p, lax.reduce_and_p, lax.reduce_or_p, lax.reduce_xor_p,
        lax.shift_left_p, lax.shift_right_arithmetic_p, lax.shift_right_logical_p,
        lax.bitcast_convert_type_p, lax.lax.from_edtype_p, lax.lax.to_edtype_p],
    "makes random bits or integers": [
        philox2x32.philox2x32_p, philox4x32.philox4x32_p, threefry2x32.threefry2x32_p,
        threefry4x32.threefry4x32_p, prng.raw_bits_p, prng.random_bits_p, random.random_clone_p,
        prng.random_fold_in_p, random._random_poisson_p, prng.random_seed_p, prng.random_split_p,
        prng.random_unwrap_p, prng.random_wrap_p, lax.rng_bit_generator_p],
    "reads no array": [
        lax.after_all_p, lax.axis_index_p, lax.create_token_p, shape_poly.dim_as_value_p,
        shape_poly.dimension_size_p, lax.lax.empty_p, lax.lax.empty2_p, lax.iota_p,
        prng.iota_2x32_shape_p, conditionals.platform_index_p, ad_util.zeros_like_p],
    "makes or ends a ref": [
        core.accum_grad_in_ref_p, core.empty_ref_p, core.free_ref_p, core.freeze_p, core.ref_p],
    "has no result": [
        lax.lax.dce_sink_p, debugging.debug_callback_p, debugging.debug_print_p,
        debugging.inspect_sharding_p, shape_poly.shape_assertion_p],
    "never runs": [custom_derivatives.custom_jvp_call_jaxpr_p, custom_derivatives.unreachable_p],
}.items() for primitive in primitives}


def bind(flow: nan_flow.Flow, primitive: core.Primitive, operands: Sequence[Any],
         params: dict[str, Any]) -> Any:
  """Applies a safe primitive, and follows its operands into its results."""
  if primitive is debugging.inspect_sharding_p:  # Op by op, a constant is not yet on a device.
    operands = [x if isinstance(x, arrays.Array) else api.device_put(x) for x in operands]
  out = primitive.bind(*operands, **params)
  reason = REASONS[primitive]
  if reason not in (_KEEPS, _PICKS, _ROUNDS):
    return out
  sources, outs = arrays.inexact(operands), arrays.inexact(
      out if primitive.multiple_results else [out])
  facts = nan_flow.common(map(flow.facts, sources))
  for y in outs:
    flow.learn(y, facts & nan_flow.Facts.CLEAN if reason == _ROUNDS else facts)
  if outs and arrays.is_kind(outs[0], np.floating):
    if reason == _KEEPS:
      flow.carries(sources, outs)
    elif primitive is lax.pad_p and all(
        core.is_constant_dim(n) and n >= 0 for widths in params["padding_config"] for n in widths):
      flow.carries(operands[:1], outs)
  return out
