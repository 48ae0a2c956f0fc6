import jax
import jax.numpy as jnp
import jax.scipy.optimize
import numpy as np
import pytest
from jax import P, lax
from jax.experimental.ode import odeint
from jax.scipy.sparse import linalg

from helpers import assert_close, data, mesh
from varying.oracle import Varying, agrees

A = data(3, 3) @ data(3, 3).T / 9 + np.eye(3, dtype="f4")
AS, BS = Varying(A, 2 * A + np.eye(3, dtype="f4")), Varying(*data(2, 3))
B = data(3)


def test_custom_root():
  def newton(f, x):
    return lax.fori_loop(0, 8, lambda _, x: x - f(x) / jax.grad(lambda x: f(x).sum())(x), x)

  def sqrt(a, guess):
    return lax.custom_root(lambda x: x * x - a, guess, newton, lambda g, y: y / g(jnp.ones(3)))

  agrees(sqrt, BS, B, order=2)
  agrees(sqrt, B, BS)


def test_custom_root_by_bisection_between_constants():
  def bisect(f, _):
    def halve(_, ends):
      middle = sum(ends) / 2
      return lax.cond(f(middle) > 0, lambda: (ends[0], middle), lambda: (middle, ends[1]))
    return lax.fori_loop(0, 24, halve, (jnp.float32(0), jnp.float32(2)))[0]

  cube_root = lambda a: lax.custom_root(lambda x: x ** 3 - a, jnp.float32(1), bisect,
                                        lambda g, y: y / jax.grad(g)(1.))
  agrees(cube_root, Varying(2., 5.))


def solve(a, b):
  solver = lambda a: lambda _, b: (jnp.linalg.inv(a) @ b, jnp.int32(1))
  return lax.custom_linear_solve(lambda x: a @ x, b, solver(a), solver(a.T), has_aux=True)


def test_linear_solve_with_a_varying_matrix():
  agrees(solve, AS, B, order=2)


def test_linear_solve_with_a_replicated_matrix():
  agrees(solve, A, BS, order=2)


@pytest.mark.parametrize("method", [linalg.cg, linalg.bicgstab, linalg.gmres])
@pytest.mark.parametrize("args", [(AS, B, B), (A, B, BS)], ids=["matrix", "guess"])
def test_iterative_solvers(method, args):
  agrees(lambda a, b, guess: method(a, b, guess, tol=1e-7)[0], *args, rtol=1e-3)


def test_only_the_preconditioner_varies():
  f = lambda a, b, m: linalg.bicgstab(a, b, M=lambda x: m * x, tol=1e-7)[0]
  agrees(f, A + np.triu(A), B, BS, rtol=1e-3)


def test_minimize():
  def fit(target):
    result = jax.scipy.optimize.minimize(lambda x: jnp.cosh(x - target).sum(), jnp.zeros(3),
                                         method="BFGS")
    return result.x, result.nit
  agrees(fit, BS, order=0)


def test_odeint():
  def decay(y, rate, shared):
    return odeint(lambda y, t, shared: -rate * shared * y, y, jnp.arange(3.), shared,
                  rtol=1e-6, atol=1e-6)
  agrees(decay, B, Varying(.1 * B, 2 * B), B, rtol=1e-3)


def test_odeint_whose_dynamics_take_a_gradient():
  def flow(y, rate):
    return odeint(lambda y, t: y * rate - jax.grad(lambda y: (rate * y * y).sum())(y), y,
                  jnp.arange(2.), rtol=1e-6, atol=1e-6)
  agrees(flow, B, BS, order=0)


def test_odeint_whose_dynamics_average_over_devices():
  f = lambda y, x: odeint(lambda y, t: -y * lax.pmean(x[0], "i"), y, jnp.arange(2.))[1]
  sharded = jax.shard_map(f, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P())
  assert_close(jax.jit(sharded)(1., B[:2]), np.exp(-B[:2].mean()))
  with pytest.raises(ValueError, match="would hang"):
    jax.eval_shape(jax.grad(sharded, 1), 1., B[:2])


def test_solve_whose_matvec_sums_over_devices():
  # One system, with each device holding a term of its matrix.
  def f(a, b):
    return linalg.cg(lambda x: lax.psum(a[0] @ x, "i"), b, tol=1e-7)[0]

  sharded = jax.shard_map(f, mesh=mesh(i=2), in_specs=(P("i"), P()), out_specs=P())
  whole = lambda a, b: jnp.linalg.solve(a.sum(0), b)
  both = lambda f: jax.jit(jax.value_and_grad(lambda *xs: jnp.sin(f(*xs)).sum(), (0, 1)))
  assert_close(both(sharded)(AS.stacked, B), both(whole)(AS.stacked, B), rtol=1e-3)
