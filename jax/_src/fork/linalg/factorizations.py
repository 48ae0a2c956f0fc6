"""Registers the rules that the primitives of `jax.lax.linalg` lack."""

from jax._src.fork.linalg import eigenvalues, reflectors, schur_tangent, updates
from jax._src.interpreters import ad, batching
from jax._src.lax import linalg

ad.primitive_jvps.update({
    linalg.eig_p: eigenvalues.to_any_order(linalg.eig_jvp_rule),
    linalg.schur_p: schur_tangent.schur_jvp,
    linalg.geqrf_p: reflectors.geqrf_jvp,
    linalg.geqp3_p: reflectors.geqp3_jvp,
    linalg.hessenberg_p: reflectors.hessenberg_jvp,
    linalg.tridiagonal_p: reflectors.tridiagonal_jvp,
    linalg.householder_product_p: reflectors.householder_product_jvp,
    linalg.ormqr_p: reflectors.ormqr_jvp,
    linalg.cholesky_update_p: updates.cholesky_update_jvp,
    linalg.symmetric_product_p: updates.symmetric_product_jvp,
})
ad.primitive_transposes[linalg.ormqr_p] = reflectors.ormqr_transpose
batching.primitive_batchers[linalg.cholesky_update_p] = updates.cholesky_update_batcher
