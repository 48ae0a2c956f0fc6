"""Each primitive of JAX has a derivative and a batching rule, or a reason here why it has none."""

import sys

import jax.experimental.checkify
import jax.scipy.linalg  # noqa: F401 (these define primitives)
import pytest
from jax._src.interpreters import ad, batching
from jax.extend.core import Primitive

# What only runs inside a kernel, or wraps foreign code. jax.experimental.sparse is left out too.
FOREIGN = ("jax._src.pallas", "jax._src.cudnn", "jax._src.thunky", "jax._src.tpu_custom_call",
           "jax._src.buffer_callback", "jax._src.executor")

NEITHER = {
    "It has no operand that is an array of numbers.":
        "after_all create_token dim_as_value empty empty2 iota iota_2x32_shape platform_index",
    "Each trace handles it in a method of its own.": "custom_jvp_call custom_vjp_call shard_map",
    "Only a lowering binds it, after every transformation.":
        "dimension_size select_and_scatter shape_assertion",
    "No public function binds it.":
        "broadcast_to create_linear custom_jvp_call_jaxpr pin pxor unpin unreachable zeros_like",
    "It is half of an asynchronous collective, which is for schedules written by hand.":
        "all_gather_done all_gather_reduced_start all_gather_start all_to_all_done "
        "all_to_all_start ppermute_done ppermute_start psum_done psum_invariant_start "
        "reduce_scatter_done reduce_scatter_start",
    "It is half of an asynchronous copy or call, which is for schedules written by hand.":
        "compute_on_done dynamic_update_slice_async_done dynamic_update_slice_async_start",
    "It runs a serialized program, whose custom_vjp holds the only derivative.": "call_exported",
    "A transformed function would not fit the partitioning that its author wrote.":
        "custom_partitioning",
    "Its operands are packed or scaled in blocks, for one kind of hardware.": "dot_general_ext",
    "It draws from XLA's hidden state, so no two calls agree.": "rng_uniform",
}

NO_DERIVATIVE = {
    "Its results are integers, booleans or keys.":
        "any_lane axis_index clz lu_pivots_to_permutation philox2x32 philox4x32 population_count "
        "random_clone reduce_and reduce_or reduce_xor rng_bit_generator threefry2x32 threefry4x32",
    "Its operands are quantized, and the model must choose a slope for that.": "scaled_dot",
    "It is half of a deprecated exchange, whose transpose needs the other half.": "precv psend",
    "Only a reshard of an unreduced value reaches it, and such a value cannot be compared.":
        "pmax_scatter pmin_scatter unreduced_pmax unreduced_pmin",
}

NO_BATCHING = {
    "It acts on a mutable array as a whole.": "accum_grad_in_ref empty_ref free_ref run_state",
    "It names an operation for a compiler, and a batch of them is another operation.": "composite",
    "It fixes a layout in memory, which says nothing of a batch axis.": "relayout",
}


def jax_primitives():
  return {x for name, module in sys.modules.copy().items()
          if name.startswith("jax._src.") and not name.startswith(FOREIGN)
          for x in vars(module).values() if isinstance(x, Primitive)}


@pytest.mark.parametrize("rules, excused", [
    (ad.primitive_jvps, NO_DERIVATIVE.values()),
    (batching.fancy_primitive_batchers, NO_BATCHING.values()),
], ids=["derivative", "batching"])
def test_every_primitive_has_its_rule_or_a_reason(rules, excused):
  primitives = jax_primitives()
  assert len(primitives) > 250
  excused = set(" ".join([*excused, *NEITHER.values()]).split())
  lacking = {p.name for p in primitives if p not in rules}
  assert lacking - excused == set(), "Give each of these a rule, or a reason."
  assert excused & {p.name for p in primitives} - lacking == set(), "These have a rule now."
