"""Derivatives of odeint, against those of the exact solution."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.ode import odeint

from helpers import assert_close


def solved(y0, ts, k, n=1):
  return odeint(lambda y, t, k, n: -n * k * t * y, y0, ts, k, jnp.int32(n))


def exact(y0, ts, k, n=1):
  return y0 * jnp.exp(-n * k * (ts ** 2 - ts[0] ** 2) / 2)


TIMES = np.float32([.2, .7, 1.5])


def test_forward_mode_in_the_start_the_times_and_a_parameter():
  slopes = lambda f: jax.jacfwd(f, (0, 1, 2))(2., TIMES, .5)
  assert_close(slopes(solved), slopes(exact), rtol=1e-3, atol=1e-5)


def test_a_tiny_tangent_at_an_equilibrium():
  """The state alone would let the solver take one long step."""
  slope = lambda f: jax.jvp(lambda y0: f(y0, TIMES, 3.), (0.,), (1e-20,))[1]
  assert_close(slope(solved), slope(exact), rtol=1e-3, atol=0)


def test_hessian():
  curvature = lambda f: jax.hessian(lambda k: f(2., TIMES, k)[-1] ** 2)(.5)
  assert_close(curvature(solved), curvature(exact), rtol=1e-3)


def test_integer_argument():
  slope = lambda f: jax.grad(lambda k: f(2., TIMES, k, 2)[-1])(.5)
  assert_close(slope(solved), slope(exact), rtol=1e-3)
