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
