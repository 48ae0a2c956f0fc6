"""An overflow that ends a long growth is told as that, and no other is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from explain.tagged import explain, explain_inf


@pytest.mark.parametrize("reverse", [False, True])
def test_sizes_are_those_of_the_carry(reverse):
  step = lambda x, _: (-2 * x, None)  # origin
  f = lambda x: lax.scan(step, x, length=200, reverse=reverse)[0]
  report = explain_inf("overflow", f, jnp.array([1.0, 0.5]))
  assert len(report.growth) >= 4 and "diverges" in report.remedy
  assert all(size == 2.0 ** (199 - step if reverse else step) for step, size in report.growth)
  assert "began as x" in " ".join(str(report).split())


@pytest.mark.sweep
def test_descent_that_is_calm_for_long():
  def step(w, rate):
    gradient = 3 * w - 1
    return w - rate * gradient, jnp.sin(jnp.exp(abs(w)))  # origin infinity

  rates = np.where(np.arange(1100) < 1000, 0.1, 0.8).astype(np.float32)
  report = explain("overflow", lambda w: lax.scan(step, w, rates)[1], 1.0)
  assert report.growth[0][0] > 900 and report.growth[-1][1] > 88


def test_python_loop_around_a_jitted_step():
  step = jax.jit(lambda w, rate: w - rate * w)  # origin

  def train(w):
    for _ in range(50):
      w = step(w, 11.0)
    return w.sum()

  growth = jax.debug.explain_nan(train, jnp.ones(2)).growth
  assert growth[-1][0] == 38 and all(np.isclose(size, 10.0 ** i) for i, size in growth)


def test_chain_of_products_is_no_loop():
  f = lambda x: x * 1e9 * 1e9 * 1e9 * 1e9 * 1e9  # origin
  assert "loop" not in explain_inf("overflow", f, jnp.ones(2)).findings[-1][0]


def test_argument_that_grew_in_earlier_calls():
  f = lambda params, x: (params["w"] * x) ** 2  # origin
  report = explain_inf("overflow", f, {"w": jnp.float32(1e30)}, 2.0)
  assert "params['w'], with magnitudes up to 1e+30" in report.findings[-1][0]


def test_clock_is_not_blamed_for_one_bad_input():
  def step(state, x):
    time, total = state
    return (time + 1, total + jnp.exp(x) / time), None  # origin

  f = lambda xs: lax.scan(step, (1.0, 0.0), xs)[0]
  assert not explain_inf("overflow", f, jnp.ones(100).at[80].set(200)).growth


def test_one_jump_is_no_growth():
  step = lambda c, x: (c * x, jnp.exp(c))  # origin
  f = lambda xs: lax.scan(step, 1.0, xs)[1]
  report = explain_inf("overflow", f, jnp.full(50, 1.001).at[30].set(1000))
  assert not report.growth and "had jumped" in report.findings[-1][0]


def test_growth_that_is_not_steady():
  step = lambda c, x: (c * x, None)  # origin
  f = lambda xs: lax.scan(step, 1.0, xs)[0]
  assert explain_inf("overflow", f, jnp.tile(jnp.array([0.5, 0.5, 16]), 100)).growth
