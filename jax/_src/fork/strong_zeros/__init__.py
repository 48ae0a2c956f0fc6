"""`jax.strong_zeros`: in a derivative, zero times infinity or NaN is zero.

  with jax.strong_zeros(True):
    jax.grad(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0))(-1.0)  # 0, not NaN

No derivative rule is rewritten. Each runs under a trace that knows which values are
tangents, and swaps every product with one for a twin in which zero wins. Primal
values never meet a twin.

  flag              the option
  derivative_rules  where JAX calls a derivative rule
  tracking          the trace that follows tangents through a rule
  rewrite           the same for a jaxpr that a rule calls
  primitives        the twins, whose rules are those of the originals
  arithmetic        what the twins compute
  with_checks       their rules for checkify
  jet, sparse       and for those two experimental transformations

The first four are imported while JAX is half initialised.
"""
