"""The Krylov solvers on badly scaled problems and mixed trees, against NumPy's dense solve."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.sparse import linalg

from helpers import assert_close, data, mesh, report

A, B = data(4, 4) + 3 * np.eye(4, dtype=np.float32), data(4)
X = np.linalg.solve(A.astype(float), B)
SOLVERS = dict(cg=linalg.cg, bicgstab=linalg.bicgstab, gmres=linalg.gmres,
               incremental=functools.partial(linalg.gmres, solve_method="incremental"))
sweep = functools.partial(pytest.param, marks=pytest.mark.sweep)


@pytest.mark.parametrize("name", ["gmres", "bicgstab", sweep("incremental")])
def test_scale_of_the_right_hand_side(name):
  solve = jax.jit(lambda b: SOLVERS[name](A, b)[0])
  for scale in [0, 1e-30, 1e-15, 1e-8, 1e-6, 1, 1e15, 1e30]:
    assert_close(solve(scale * B), scale * X, rtol=1e-3, atol=0)


def test_scale_of_the_operator():
  solve = jax.jit(lambda a, b: linalg.gmres(a, b)[0])
  for of_a, of_b in [(1e-25, 1), (1e25, 1), (1e-10, 1e-10), (1e-25, 1e-25), (1e25, 1e25),
                     (1e-15, 1e15), (1e15, 1e-15)]:
    assert_close(solve(of_a * A, of_b * B), of_b / of_a * X, rtol=1e-3, atol=0)
    assert_close(solve(of_a * jnp.eye(4), of_b * B), of_b / of_a * B, rtol=1e-3, atol=0)


def test_scale_of_the_preconditioner():
  got, _ = linalg.gmres(1e6 * A, B, M=np.diag(1e-6 / np.diag(A)), restart=2)
  assert_close(got, 1e-6 * X, rtol=1e-3, atol=0)


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["gmres", "bicgstab", "incremental"])
def test_small_complex_problem_and_its_gradient(name):
  a, b = A + 1j * A.T / 4, 1e-25 * (B + 1j)
  assert_close(SOLVERS[name](a, b)[0], np.linalg.solve(a, b), rtol=1e-3, atol=0)
  got = jax.grad(lambda b: 1e-25 * SOLVERS[name](A, b)[0] @ B)(B)
  assert_close(got, 1e-25 * np.linalg.solve(A.T, B), rtol=1e-3, atol=0)


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["gmres", "bicgstab"])
def test_absolute_tolerance_is_in_the_units_of_b(name):
  solve = jax.jit(lambda atol: SOLVERS[name](A, 1e-25 * B, atol=atol)[0])
  assert not solve(1e-23).any()
  assert_close(solve(1e-31), 1e-25 * X, rtol=1e-3, atol=0)


@pytest.mark.sweep
def test_a_tolerance_out_of_reach_does_not_use_up_the_restarts():
  a, b, calls = data(30, 30) + 3 * np.eye(30, dtype=np.float32), 1e-4 * data(30), []

  def matvec(x):
    jax.debug.callback(lambda: calls.append(1))
    return a @ x

  assert_close(linalg.gmres(matvec, b, tol=0)[0], np.linalg.solve(a, b), rtol=1e-3, atol=1e-10)
  assert len(calls) < 300  # There are 300 restarts of 20 steps.


@pytest.mark.sweep
def test_each_element_of_a_batch_has_its_own_scale():
  scales = np.float32([[1e-25], [1e-8], [1], [1e25]])
  solve = jax.vmap(lambda b: linalg.gmres(A, b)[0])
  sharded = jax.shard_map(solve, mesh=mesh(d=2), in_specs=jax.P("d"), out_specs=jax.P("d"))
  assert_close(jax.jit(sharded)(scales * B), scales * X, rtol=1e-3, atol=0)
  assert report(solve, scales * B) is None


def as_tree(v):
  return {"real": v[:2], "complex": v[2:3] + 1j * v[3:]}


def as_vector(tree):
  return jnp.concatenate([tree["real"], tree["complex"].real, tree["complex"].imag])


@pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres"])
def test_real_and_complex_leaves(name):
  a = A @ A.T if name == "cg" else A
  matvec = lambda tree: as_tree(a @ as_vector(tree))
  x, _ = jax.jit(lambda b: SOLVERS[name](matvec, b))(as_tree(B))
  assert (x["real"].dtype, x["complex"].dtype) == (np.float32, np.complex64)
  assert_close(as_vector(x), np.linalg.solve(a, B), rtol=1e-3)


@pytest.mark.sweep
@pytest.mark.parametrize("name", SOLVERS)
def test_gradient_with_mixed_leaves_a_guess_and_a_preconditioner(name):
  a = A @ A.T if name == "cg" else A

  def solve(b):
    matvec = lambda tree: as_tree(a @ as_vector(tree))
    jacobi = lambda tree: as_tree(as_vector(tree) / np.diag(a))
    return as_vector(SOLVERS[name](matvec, as_tree(b), as_tree(B), M=jacobi, tol=1e-6)[0])

  assert_close(jax.jit(jax.jacrev(solve))(B), np.linalg.inv(a), rtol=1e-3, atol=1e-5)


def test_an_operator_that_makes_a_real_leaf_complex_is_refused():
  with pytest.raises(TypeError):
    linalg.bicgstab(lambda x: (x[0] + x[1], 2 * x[1]), (B, 1j * B))
