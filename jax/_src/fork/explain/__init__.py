"""`jax.debug.explain_nan` and `explain_inf`: follow one number of an output back to its birth.

The function runs once, as it would anyway, while a trace records its operations. A
walk then starts at one element of the output, and only ever moves to an element
that the current one was computed from. So a NaN that reaches no output is never
blamed. Calls and loops are opened when the walk enters them.

  api, investigation        the entry points, and the choice of a number
  arguments                 names the arguments, and finds the state that the call has changed
  staging                   makes a JAX array of a Python or NumPy argument that is not finite
  failures, python_tests    from an exception to the values that were tested
  decisions                 from such a value to the NaN or the infinity that decided it
  notes                     what tracing adds to each equation while a function is recorded
  recording, graph          the trace that records, and what it makes
  replayable                makes a call safe to run again, on one device
  operations                groups of primitives that are treated alike
  dependence                which elements of its operands an element of a result depends on
  walk, loops               follow a NaN, an infinity or a zero
  constants, written_nans   follow one through a test that wrote it
  origins                   tell an overflow from a pole
  growth, repeated_calls    tell a divergence from a single overflow
  masked_zeros              tell a mask from another zero
  diagnosis, remedies       tell the causes apart
  numpyro_models            keeps the line of a NumPyro model
  nnx_modules               keeps the path of a Flax NNX module
  sources, events           from an equation to the user's line
  report                    the result
  debug_nans                points the errors of jax_debug_nans here

`notes` and `debug_nans` are imported while JAX is half initialised, and the modules
behind `api` only when it is called.
"""
