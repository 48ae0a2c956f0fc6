"""The primitives that call a jaxpr."""

from collections.abc import Mapping
from typing import Any

# Those that compute what one jaxpr does, from the same operands, and the parameter that holds
# it. By name, because some who read this are imported before the primitives exist.
PARAMETERS = {
    "composite": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_partitioning": "call",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "eval_jaxpr": "call_jaxpr",
    "jit": "jaxpr",
    "linear_call": "callee",
    "remat2": "jaxpr",
    "remat_opt": "fwd_jaxpr",
    "xla_metadata_call": "jaxpr",
}


def is_call(params: Mapping[str, Any]) -> bool:
  """Whether a primitive is transformed by transforming each equation inside it."""
  return any(key in params for key in ("jaxpr", "call_jaxpr", "body_jaxpr", "branches"))
