"""checkify's interpreter and rules.

  tracing, idle_elements        reshape the program while it is traced for checkify
  index_modes, lax_index_modes  remember that an index came with a `mode=`
  interpreter, replay           evaluate a jaxpr with checks: exactly, or screened and replayed
  unlocated                     the reports of a screening alone
  steps, wrapped_indices        add the step of a loop, and the index as it was given
  context                       what a rule is given
  returned_nans, blame          test what is returned, and place a NaN that no check has seen
  nan_flow, booleans            what is known of each value, and where a NaN in it must surface
  errors, arrays                combine error values, and test arrays
  packing                       what of an error crosses a branch or a loop
  devices, reading              put the errors of several devices in program order
  nans, division, strict        rules for arithmetic
  indexing                      rules for gathers, scatters, slices and refs
  safe                          the primitives that need no rule, and why
  calls, control_flow, custom_rules, sharding   rules for primitives that hold jaxprs
  quiet_library, library_marks  keep library functions quiet if their result is right
  autodiff                      keeps checks alive when a loop is differentiated

A rule in `checkify.error_checks` has the form

  rule(ctx, error, enabled_errors, *operands, **params) -> (error, outputs)

and returns just the outputs that the primitive would have. A primitive without one gets the
rule for its shape, from `interpreter.default_rules`.

The modules that act on tracing load with JAX. The others load with checkify, while it
is half initialised, so they look its names up only when called.
"""
