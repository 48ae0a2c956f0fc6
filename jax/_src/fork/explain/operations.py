"""Groups of primitives that several parts of the search treat alike."""

import functools
import sys

from jax._src import core, lax
from jax._src.lax import linalg

CONTRACTIONS = frozenset({
    lax.dot_general_p, lax.conv_general_dilated_p, lax.lax.ragged_dot_general_p})
PRODUCTS = CONTRACTIONS | {lax.mul_p, lax.div_p}
# Each element of their result is drawn from one of several operands, or is a filling.
CHOOSERS = frozenset({
    lax.select_n_p, lax.pad_p, lax.concatenate_p, lax.lax.stack_p, lax.dynamic_update_slice_p,
    lax.gather_p, lax.scatter_p, lax.scatter_add_p, lax.scatter_sub_p,
    lax.select_and_scatter_add_p})

COMPARISONS = frozenset({
    lax.eq_p, lax.ne_p, lax.lt_p, lax.le_p, lax.gt_p, lax.ge_p, lax.is_finite_p})
RESHAPES = frozenset({
    lax.broadcast_in_dim_p, lax.reshape_p, lax.rev_p, lax.slice_p, lax.squeeze_p, lax.transpose_p})
PLUMBING = frozenset({
    lax.broadcast_in_dim_p, lax.convert_element_type_p, lax.copy_p, lax.reshape_p, lax.squeeze_p,
    core.stage_p, lax.transpose_p})
# These only move elements. How many operands, at the start, they draw from. None is all.
MOVES: dict[core.Primitive, int | None] = {
    **dict.fromkeys([*RESHAPES, lax.dynamic_slice_p, lax.gather_p, lax.split_p], 1),
    **dict.fromkeys([lax.concatenate_p, lax.lax.stack_p, lax.pad_p]), lax.dynamic_update_slice_p: 2}
# An infinite result of these comes from an infinity of the same sign. The other sign has lost.
EXTREMES = frozenset({
    lax.approx_top_k_p, lax.clamp_p, lax.cumlogsumexp_p, lax.cummax_p, lax.cummin_p, lax.max_p,
    lax.min_p, lax.reduce_max_p, lax.reduce_min_p, lax.reduce_window_max_p,
    lax.reduce_window_min_p, lax.scatter_max_p, lax.scatter_min_p, lax.sort_p, lax.top_k_p})
REDUCTIONS = frozenset({lax.reduce_and_p, lax.reduce_or_p})
LOGIC = frozenset({lax.and_p, lax.or_p, lax.not_p, lax.convert_element_type_p})

# All of a result depends on all of its own matrix.
DECOMPOSITIONS = frozenset({
    linalg.cholesky_p, linalg.cholesky_update_p, linalg.eig_p, linalg.eigh_p, linalg.geqp3_p,
    linalg.geqrf_p, linalg.hessenberg_p, linalg.householder_product_p, linalg.lu_p,
    linalg.ormqr_p, linalg.qr_p, linalg.schur_p, linalg.svd_p, linalg.tridiagonal_p,
    linalg.tridiagonal_solve_p})


def is_of_jax(primitive: core.Primitive) -> bool:
  return primitive in _primitives_of_jax(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _primitives_of_jax(num_modules: int) -> frozenset[core.Primitive]:
  del num_modules  # An import outdates the cache.
  modules = [module for name, module in list(sys.modules.items()) if name.startswith("jax._src.")]
  return frozenset(x for module in modules for x in vars(module).values()
                   if isinstance(x, core.Primitive))
