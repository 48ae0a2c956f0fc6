"""A NaN is reported at the primitive that made it.

Without a rule, it is blamed on the next arithmetic, or missed if there is none:

  checkify.checkify(lax.linalg.cholesky, checkify.nan_checks)(-jnp.eye(2))
"""

import functools

from jax._src import checkify
from jax._src.lax import linalg

_LINEAR_ALGEBRA = (
    linalg.cholesky_p, linalg.cholesky_update_p, linalg.eig_p, linalg.eigh_p,
    linalg.geqp3_p, linalg.geqrf_p, linalg.hessenberg_p, linalg.householder_product_p,
    linalg.lu_p, linalg.ormqr_p, linalg.qr_p, linalg.schur_p, linalg.svd_p,
    linalg.symmetric_product_p, linalg.triangular_solve_p, linalg.tridiagonal_p,
    linalg.tridiagonal_solve_p,
)

for _primitive in _LINEAR_ALGEBRA:
  checkify.error_checks[_primitive] = functools.partial(
      checkify.nan_error_check, _primitive)
