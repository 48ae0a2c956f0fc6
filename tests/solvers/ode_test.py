"""odeint at the edge of its dynamics' domain, against closed forms."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.ode import odeint

from helpers import assert_close


@functools.partial(jax.jit, static_argnames="tol")
def drain(y0, t, tol=1e-4):
  """The level is (sqrt(y0) - t / 2)^2 until the tank is empty."""
  return odeint(lambda y, t: -jnp.sqrt(y), y0, jnp.stack([0., t]), rtol=tol, atol=tol)[-1]


def test_trial_step_outside_the_domain():
  for t in [1., 1.9, 1.99, 2.]:
    assert_close(drain(1., t), (1 - t / 2) ** 2, atol=5e-4)


def test_invalid_start():
  assert np.isnan([drain(-1., 1.), drain(np.nan, 1.)]).all()


def test_domain_that_ends_at_the_last_time():
  f = lambda y, t: jnp.where(t <= 3, jnp.cos(t), jnp.nan)
  ts = jnp.array([0., 1., 3., 4., 5.])
  assert_close(odeint(f, 0., ts), np.where(ts <= 3, np.sin(ts), np.nan), atol=1e-5)


@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.sweep)])
def test_solution_that_leaves_the_domain_ends_in_nan(x64):
  """At the edge, steps too short to change y would go on for ever."""
  with jax.enable_x64(x64):
    got = odeint(lambda y, t: jnp.where(y <= 1001, 1., jnp.nan), 1000., jnp.array([0., .5, 2., 3.]))
    assert_close(got, np.array([1000, 1000.5, np.nan, np.nan]))


@pytest.mark.sweep
def test_estimate_of_the_first_step_leaves_the_domain():
  got = odeint(lambda y, t: -jnp.sqrt(y - 1), 1.00001, jnp.array([0., .002]))[-1]
  assert_close(got - 1, (1e-5 ** .5 - .001) ** 2, atol=1e-6)


@pytest.mark.sweep
def test_batch_and_derivatives():
  ts = jnp.array([1., 1.9])
  assert_close(jax.vmap(drain, (None, 0))(1., ts), (1 - ts / 2) ** 2, atol=5e-4)
  for derivative in (jax.grad, jax.jacfwd):
    assert_close(derivative(drain)(1., 1.9, tol=1e-6), .05, rtol=2e-2)


@pytest.mark.sweep
@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
def test_time_out_of_reach_spoils_only_its_own_slope(derivative):
  levels = lambda k: odeint(lambda y, t: -k * jnp.sqrt(y), 1., jnp.array([0, 1, 3.]), rtol=1e-4,
                            atol=1e-4)
  assert_close(derivative(lambda k: levels(k)[1])(1.), -.5, rtol=1e-3)
  assert np.isnan(derivative(lambda k: levels(k)[2])(1.))


@pytest.mark.sweep
def test_nothing_is_extrapolated_beyond_the_tolerance():
  got = odeint(lambda y, t: jnp.where(t <= 100, 1., jnp.nan), 0., jnp.array([0., 100., 101.]))
  assert_close(got, np.array([0, 100, np.nan]))
  assert not np.isfinite(odeint(lambda y, t: y * y, 1., jnp.array([0., 1.001]))[-1])


@pytest.mark.sweep
def test_complex_state():
  f = lambda y, t: -jnp.sqrt(y.real) + 1j
  got = odeint(f, 1 + 0j, jnp.array([0., 1.9]), rtol=1e-4, atol=1e-4)[-1]
  assert_close(got, .0025 + 1.9j, atol=2e-3)


@pytest.mark.sweep
def test_no_hidden_nan():
  with jax.debug_nans(True), jax.disable_jit():
    got = odeint(lambda y, t: -y, jnp.ones(2), jnp.array([0., .1]), rtol=1e-3)[-1]
  assert_close(got, np.full(2, np.exp(-.1)), rtol=1e-3)


def test_integer_state_is_refused():
  with pytest.raises(TypeError):
    odeint(lambda y, t: -y, 1, jnp.array([0., 1.]))
