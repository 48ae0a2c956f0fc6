"""Everything that the fork adds to JAX. docs/architecture.md draws the map.

  base          what the others share: calls and loops, jaxprs, varying axes, wrappers
  varying       types in shard_map
  callbacks     callbacks that broadcast
  checks        checkify
  strong_zeros  derivatives in which zero wins
  explain       explain_nan
  autodiff      reverse mode through while_loop, forward mode through custom_vjp
  numerics      jax.scipy, jax.nn and elementwise functions
  solvers       Krylov solvers, odeint's steps and the line search of BFGS
  linalg        derivatives in linear algebra
  rules         rules of other primitives
  backends      what Pallas and jet need for the above

Upstream's modules import these while JAX is half initialised. So import modules rather than
names, and look names up when called.
"""

import os

from jax._src import traceback_util

# Users see their own frames in a traceback, and none of these.
traceback_util.register_exclusion(os.path.dirname(__file__))
