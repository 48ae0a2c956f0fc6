"""BFGS and L-BFGS on functions whose minimum is known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.optimize import minimize

from helpers import assert_close, data, mesh

LBFGS = "l-bfgs-experimental-do-not-rely-on-this"
methods = pytest.mark.parametrize("method", ["BFGS", pytest.param(LBFGS, marks=pytest.mark.sweep)])


def rosenbrock(x):
  return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def test_rosenbrock():
  starts = np.concatenate([[[-1.2, 1]], np.random.default_rng(0).uniform(-3, 3, (50, 2))])
  with jax.enable_x64():
    found = jax.jit(jax.vmap(lambda x: minimize(rosenbrock, x, method="BFGS")))(starts)
  assert np.all(found.success)
  assert_close(found.x, np.ones((51, 2)), atol=1e-4)


@methods
@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.sweep)])
def test_steep_bowl(method, x64):
  bowl = lambda x, scale: scale * ((x[0] - 1) ** 2 + 3 * (x[1] + 2) ** 2)
  with jax.enable_x64(x64):
    solve = jax.jit(lambda scale: minimize(bowl, jnp.zeros(2), (scale,), method=method).x)
    for scale in [1., 1e3, 1e6, 1e11]:
      assert_close(solve(scale), np.array([1, -2]), atol=1e-4)


@methods
def test_step_outside_the_domain(method):
  f = lambda x: jnp.sum(100 * x - jnp.log(x))
  assert_close(minimize(f, jnp.array([.5, .2]), method=method).x, np.full(2, .01), rtol=1e-3)


def test_a_failed_search_returns_a_point_with_its_own_value():
  f = lambda x: 10 * abs(x - .3).sum() + x @ x
  found = minimize(f, jnp.array([2.]), method="BFGS")
  assert_close(found.x, np.array([.3]), atol=1e-4)
  assert_close(found.fun, f(found.x))


@pytest.mark.sweep
def test_minimum_whose_values_drown_in_rounding():
  f = lambda x, centre: 1e4 + jnp.cosh(x - centre).sum()
  solve = jax.vmap(lambda centre: minimize(f, jnp.zeros(3), (centre,), method="BFGS").x)
  sharded = jax.shard_map(solve, mesh=mesh(d=2), in_specs=jax.P("d"), out_specs=jax.P("d"))
  # The values alone place it to within 0.04.
  assert np.median(abs(jax.jit(sharded)(data(20, 3)) - data(20, 3))) < 4e-3


@pytest.mark.sweep
@pytest.mark.parametrize("f", [jnp.sum, lambda x: x.sum() * jnp.nan, lambda x: x @ x + jnp.nan])
def test_no_minimum(f):
  found = minimize(f, jnp.ones(2), method="BFGS")
  assert not found.success and found.nfev < 20


def test_curvature_lost_to_rounding():
  def solve(scale, start):
    return minimize(lambda x: scale * (x @ x), start, method="BFGS").x

  starts = np.concatenate([np.ones((1, 3), np.float32), data(20, 3)])
  solve_all = jax.jit(jax.vmap(solve, (None, 0)))
  for scale in [1e7, 5e7, 1e9, 1e12]:
    assert_close(solve_all(scale, starts), np.zeros((21, 3)))


@pytest.mark.sweep
def test_restarts_share_the_limit_on_iterations():
  found = minimize(lambda x: 1e9 * (x @ x), jnp.ones(2), method="BFGS", options=dict(maxiter=3))
  assert found.nit == 3 and found.status == 1


@pytest.mark.sweep
def test_python_control_flow_with_jit_disabled():
  with jax.disable_jit():
    found = minimize(lambda x: x @ x if x[0] < 5 else x.sum(), jnp.ones(2), method="BFGS")
  assert_close(found.x, np.zeros(2), atol=1e-5)


@pytest.mark.sweep
def test_reverse_mode_is_refused():
  with pytest.raises(ValueError, match="Reverse-mode"):
    jax.grad(lambda c: minimize(lambda x: (x - c) @ (x - c), jnp.ones(2), method="BFGS").x[0])(2.)
