"""Extensions of checkify, one module for each kind of rule.

Each module registers itself when the manifest imports it.
A rule in `checkify.error_checks` has the form

  rule(ctx, error, enabled_errors, *operands, **params) -> (error, outputs)

and returns just the outputs that the primitive would have.
"""
