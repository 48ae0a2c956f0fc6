"""Keeps the varying axes of values right under `shard_map(check_vma=True)`.

Two invariants hold. A value varies over every mesh axis that it can depend on. And
where two types must match, the less varying is cast up, as `x * y` already does.

  erasure             hides the type of one value
  analysis, retype    predict and apply a change of types in a jaxpr
  sums                finds collectives, and tells a gradient's from written ones
  traced              a body that is traced once, and replayed at other types
  loops, branches     promote carries and branch outputs
  raising             branches that only raise an error
  starts              a loop that starts from a summed gradient
  results             callbacks, foreign calls and ldexp
  derivatives         tangents and cotangents
  custom_rules        what custom_jvp and custom_vjp rules return
  hijax_rules         the same for jax_custom_jvp3 and jax_custom_vjp3
  classic_calls       lets `retype` take such calls
  hoisted_rules       a custom_vjp rule under a varying predicate
  refs                replicated refs under a varying predicate
  agreement           an error in place of a hang
  solvers             library code that differentiates inside itself
  structs             how the results of eval_shape compare
  stored              a jaxpr that its owner evaluates at other types
  extensions          the primitives of other libraries
  doubt               sums that a library may not mean
  constants           values from trace time, and from outside the body
  empty_operands      a shard_map that XLA could not partition
  binding             takes a primitive's operands to `extensions` and `constants`
  fallback            keeps programs running that need stock's unsound types

These modules are imported while JAX is half initialised, so they reach for its
higher layers only when called.
"""
