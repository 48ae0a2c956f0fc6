"""Special functions, distributions and elementwise functions that are right at their edges.

Each layer imports only those below it:

  special, nn             wrappers of `jax.scipy.special`, `softmax` and `logsumexp`
  distributions           one file of formulas for each, which `support` extends to any input
  kernels                 shared formulas, and derivative rules for them
  arrays                  wrappers of reductions and other functions of whole arrays
  elementwise, shardings  wrappers in `jax.lax` and `jax.numpy`, which the rest is written in
"""
