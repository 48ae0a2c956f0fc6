"""The primitives that need no check, each with the reason.

Every other primitive of JAX has a rule in `checkify.error_checks`, and a test holds a
new release to that. To add one, put its name here, or the primitive in a table of `nans`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import api, core
from jax._src.fork.checks import arrays, nan_flow

_KEEPS = "keeps every NaN of its operands"
_PICKS = "picks among the elements of its operands"
_ROUNDS = "is finite for every finite number, and defined at infinity"

REASONS = {name: reason for reason, names in {
    _KEEPS: """broadcast_in_dim concatenate copy name pvary reshape retag_varying rev
        sharding_constraint split squeeze stack stop_gradient tile transpose unstack max min""",
    _PICKS: """slice select_n clamp pad reduce_max reduce_min reduce_window_max reduce_window_min
        cummax cummin select_and_gather_add""",
    _ROUNDS: "sign floor ceil round real imag conj complex",
    "reorders elements": "sort top_k approx_top_k",
    "moves a value or changes only its type": """broadcast_to create_linear device_put
        layout_constraint optimization_barrier pin preduced reduced_vary_cast relayout stage tie
        unpin vary_unreduced_cast with_memory_space_constraint xla_metadata_value""",
    "moves or picks elements between devices": """all_gather all_gather_done all_gather_invariant
        all_gather_reduced all_gather_reduced_start all_gather_start all_to_all all_to_all_done
        all_to_all_start pbroadcast pbroadcast_dynamic pmax pmax_scatter pmin pmin_scatter ppermute
        ppermute_done ppermute_start precv psend ragged_all_to_all unreduced_pmax unreduced_pmin""",
    "starts a sum, which is checked when done": "psum_invariant_start reduce_scatter_start",
    "compares or counts": """eq ne ge gt le lt eq_to le_to lt_to is_finite argmax argmin
        lu_pivots_to_permutation any_lane""",
    "works on bits, whatever they spell": """and or xor not clz population_count mulhi pxor
        reduce_and reduce_or reduce_xor shift_left shift_right_arithmetic shift_right_logical
        bitcast_convert_type from_edtype to_edtype""",
    "makes random bits or integers": """philox2x32 philox4x32 threefry2x32 threefry4x32 raw_bits
        random_bits random_clone random_fold_in random_poisson random_seed random_split
        random_unwrap random_wrap rng_bit_generator""",
    "reads no array": """after_all axis_index create_token dim_as_value dimension_size empty empty2
        iota iota_2x32_shape platform_index zeros_like""",
    "makes or ends a ref": "accum_grad_in_ref empty_ref free_ref freeze new_ref",
    "has no result": "dce_sink debug_callback debug_print inspect_sharding shape_assertion",
    "never runs": "call_hi_primitive_linearized custom_jvp_call_jaxpr custom_lin unreachable",
}.items() for name in names.split()}


def bind(flow: nan_flow.Flow, primitive: core.Primitive, operands: Sequence[Any],
         params: dict[str, Any]) -> Any:
  """Applies a safe primitive, and follows its operands into its results."""
  if primitive.name == "inspect_sharding":  # Op by op, a constant is not yet on a device.
    operands = [x if isinstance(x, arrays.Array) else api.device_put(x) for x in operands]
  out = primitive.bind(*operands, **params)
  reason = REASONS[primitive.name]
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
    elif primitive.name == "pad" and all(
        core.is_constant_dim(n) and n >= 0 for widths in params["padding_config"] for n in widths):
      flow.carries(operands[:1], outs)
  return out
