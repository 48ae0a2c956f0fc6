"""Iterative solvers that reach the answer at any scale, and beside the edge of a domain.

  krylov_scale  gmres and bicgstab on very small or very large numbers
  mixed_trees   cg, bicgstab and gmres on a tree with real and complex leaves
  ode           odeint's steps, which retreat from outside the domain
  line_search   the line search of BFGS and L-BFGS
  bfgs          restarts of BFGS
"""
