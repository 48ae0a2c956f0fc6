"""The option `jax_strong_zeros`."""

from jax._src import config

# Each equation remembers the value that it was traced with, since a jitted function
# is differentiated after a `with` block inside it has ended.
strong_zeros = config.bool_state(
    "jax_strong_zeros", False,
    "In derivatives, make zero times infinity or NaN zero, so that a branch which is masked "
    "out adds nothing to a gradient, whatever its slope. Values are unchanged. This can hide "
    "a true singularity, as in `sqrt(x) ** 2` at zero.",
    include_in_jit_key=True, include_in_trace_context=True, include_in_jaxpr_eqn_ctx=True)
