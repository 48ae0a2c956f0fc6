"""Linear solves inside other solves, against NumPy's dense solve."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.sparse import linalg

from helpers import assert_close, data

B = data(3)
MATRICES = {"cg": data(3, 3) @ data(3, 3).T / 9 + np.eye(3, dtype=np.float32),
            **dict.fromkeys(["bicgstab", "gmres"], data(3, 3) + 3 * np.eye(3, dtype=np.float32))}
solvers = pytest.mark.parametrize("name", MATRICES)


def solve(name, a, b):
  return getattr(linalg, name)(a, b)[0]


@solvers
def test_transpose_of_a_solve(name):
  got, = jax.linear_transpose(lambda b: solve(name, MATRICES[name], b), B)(B)
  assert_close(got, np.linalg.solve(MATRICES[name].T, B), rtol=1e-3)


@pytest.mark.parametrize("name", ["cg", "gmres"])
def test_custom_root_with_an_iterative_tangent_solver(name):
  a = MATRICES[name]

  def root(b):
    return lax.custom_root(lambda x: a @ x - b, jnp.zeros(3), lambda *_: jnp.linalg.solve(a, b),
                           lambda matvec, y: solve(name, matvec, y))

  assert_close(jax.jit(jax.grad(lambda b: root(b) @ B))(B), np.linalg.solve(a.T, B), rtol=1e-3)


def test_a_solve_inside_the_operator_of_another():
  a = MATRICES["cg"]
  outer = lambda b: solve("bicgstab", lambda v: v + solve("cg", a, v), b)
  assert_close(jax.jit(jax.grad(lambda b: outer(b) @ B))(B),
               np.linalg.solve(np.eye(3) + np.linalg.inv(a), B), rtol=1e-3)


def test_gmres_with_a_small_cotangent():
  a = MATRICES["gmres"]
  got = jax.grad(lambda b: solve("gmres", a, b) @ B)(1e7 * B)
  assert_close(got, np.linalg.solve(a.T, B), rtol=1e-3)


def test_transpose_in_a_part_of_the_right_hand_side():
  halve = lambda _, b: (b[0] / 2, b[1] / 2)
  f = lambda x: lax.custom_linear_solve(lambda v: (2 * v[0], 2 * v[1]), (x, 0.), halve, halve)[0]
  assert jax.linear_transpose(f, 1.)(3.) == (1.5,)


def test_a_solver_that_closes_over_the_input_is_told_the_remedy():
  with pytest.raises(NotImplementedError, match="inside the solver"):
    jax.linear_transpose(lambda b: linalg.cg(MATRICES["cg"], b, x0=b)[0], B)(B)
