"""Lets every program be differentiated in both modes. Each rule replaces an error of stock's.

Reverse mode through while_loop:

  loops               counts the steps, and transposes the loop
  walk_back           visits the steps in reverse order
  checkpoints         how many states are stored, and which
  budget              the flag that sizes the store
  batches             what the elements of a batch share
  batch_history       which axes of a constant are batch axes
  replay              what may run a second time

Forward mode through custom_vjp:

  forward             transposes the backward rule
  linearity           proves that rule linear
  both_rules          custom_vjp.defjvp
  ode                 odeint's forward rule

Transposes that solvers need:

  solves, gmres, device_put, linear_call, custom_vmap, indexed_set
"""
