"""The primitives that compute what one jaxpr does, from the same operands."""

# By the primitive's name, the parameter that holds the jaxpr. Names, because some who
# read this are imported before the primitives exist.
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
