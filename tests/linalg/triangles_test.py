"""Functions that are told to read one triangle ignore the other, also under a derivative."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from helpers import assert_close
from linalg.matrix_cases import normal, separated


def one_triangle(lower, complex):
  a = separated(3, complex=complex)
  a = a - np.diag(1j * a.diagonal().imag) if complex else a
  return (np.tril if lower else np.triu)(a), ~(np.tri(3, dtype=bool) if lower else np.tri(3).T > 0)


@pytest.mark.parametrize("triangle, complex", [("L", False), ("U", True)])
def test_eigh_reads_one_triangle(triangle, complex):
  a, ignored = one_triangle(triangle == "L", complex)
  lowest = lambda a: jnp.linalg.eigvalsh(a, triangle, symmetrize_input=False)[0]
  value, slope = jax.jit(jax.value_and_grad(lowest))(np.where(ignored, np.nan, a))
  assert_close(value, np.linalg.eigvalsh(a, triangle)[0])
  assert not slope[ignored].any()


@pytest.mark.parametrize("kind, lower, complex", [
    ("sym", False, True), ("her", True, True), ("pos", False, False), ("pos", True, True)])
def test_solve_reads_one_triangle(kind, lower, complex):
  (a, ignored), b = one_triangle(lower, complex), normal(3)
  first = lambda a: jax.scipy.linalg.solve(a, b, lower, assume_a=kind)[0].real
  value, slope = jax.jit(jax.value_and_grad(first))(np.where(ignored, np.nan, a))
  assert_close(value, scipy.linalg.solve(a, b, lower, assume_a=kind)[0].real)
  assert not slope[ignored].any()
