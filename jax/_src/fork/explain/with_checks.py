"""checkify and the explainer both quote an index as it was before JAX counted it from the end."""

from jax._src.fork.checks.wrapped_indices import wraps as wraps_index

__all__ = ["wraps_index"]
