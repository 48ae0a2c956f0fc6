"""Transformation rules of single primitives, which stock lacks or has wrong. See docs/rules.md.

  collectives.py       pmax and pmin
  clamp.py             clamp in a scalar bound
  sort.py              the transpose of a sort by fixed keys
  powers.py            integer powers and vander at 0
  special.py           lax.zeta, and the shapes of lax.betainc and lax.igamma
  extremal_scatter.py  scatters by min and max
  repeated_scatter.py  scatters by a product or a function, with repeated indices
  windows.py           reverse mode through any reduce_window
  window_fold.py       reduce_window written out, which is what that differentiates
  ragged_dot.py        every mode of ragged_dot_general, and vmap over any axis
  sharding.py          what those formulas need on an explicit mesh
"""
