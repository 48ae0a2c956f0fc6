"""Linear algebra: values that stock gets wrong, and derivatives that it gets wrong or lacks.

Functions of a matrix, whose derivatives never divide by a gap between eigenvalues:

  exponential           expm
  inverse_functions     sqrtm, logm and fractional_matrix_power
  general_function      funm
  polar                 polar, and the nuclear norm
  sylvester             solve_sylvester
  least_squares         lstsq
  determinant           det, with smooth_det and stop_gradient_transpose

Factorizations:

  singular_vectors      svd
  factorizations        registers the rules in the next four
  schur_tangent         schur
  reflectors            geqrf, geqp3, hessenberg, tridiagonal, householder_product and ormqr
  updates               cholesky_update and symmetric_product
  eigenvalues           eigvals and eigh_tridiagonal
  triangles             eigh and solve, where they read one triangle

Shared: matrices, schur_form and divided_differences.
"""
