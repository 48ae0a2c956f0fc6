"""The gather and scatters of `jax.lax`, which honor a `mode=` as `index_modes` says.

Only the public names change. JAX's rules call the originals with modes of their own,
as when vmap turns a dynamic slice into a gather that clips, and those stay checked.
"""

from jax._src.fork.checks import index_modes
from jax._src.lax import slicing

gather = index_modes.honoring_mode(slicing.gather)
scatter = index_modes.honoring_mode(slicing.scatter)
scatter_add = index_modes.honoring_mode(slicing.scatter_add)
scatter_apply = index_modes.honoring_mode(slicing.scatter_apply)
scatter_max = index_modes.honoring_mode(slicing.scatter_max)
scatter_min = index_modes.honoring_mode(slicing.scatter_min)
scatter_mul = index_modes.honoring_mode(slicing.scatter_mul)
scatter_sub = index_modes.honoring_mode(slicing.scatter_sub)

# pickle finds a function by its module and name.
for _function in (gather, scatter, scatter_add, scatter_apply, scatter_max, scatter_min,
                  scatter_mul, scatter_sub):
  _function.__module__ = "jax.lax"
