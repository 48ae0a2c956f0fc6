"""Whole programs give stock's results, and right ones. `make test-ecosystem` runs these."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.integrate
import scipy.stats

import outcomes

pytestmark = pytest.mark.sweep


@pytest.fixture(scope="module")
def runs():
  from upstream_suite import real_runs  # Its libraries take seconds to import.
  return real_runs


@pytest.fixture(scope="module")
def sides(runs, stock):
  def results(**env):
    printed = subprocess.check_output([sys.executable, runs.__file__], env=os.environ | env)
    return {name: np.array(values) for name, values in json.loads(printed).items()}

  return results(PYTHONPATH=outcomes.python_path(stock)), results()


def test_nuts_finds_the_posterior(runs, sides):
  """A last digit can turn a chain, so both are held to the posterior by quadrature."""
  grid = dict(zip(("mean", "spread"), np.mgrid[-20:30:.1, .025:40:.05]))
  scale = np.hypot(grid["spread"][..., None], runs.ERRORS)
  prior = scipy.stats.norm.pdf(grid["mean"], 0, 5) * scipy.stats.gamma.pdf(grid["spread"], 2, 0, 2)
  weight = prior * scipy.stats.norm.pdf(runs.EFFECTS, grid["mean"][..., None], scale).prod(-1)
  for name, values in grid.items():
    exact, got = np.average(values, weights=weight), [side[name].mean() for side in sides]
    print(f"posterior {name}: exact {exact:.3f}, stock {got[0]:.3f}, fork {got[1]:.3f}")
    np.testing.assert_allclose(got, exact, atol=.25)  # About five standard errors.


def test_diffrax_gives_stocks_solution_and_gradient(runs, sides):
  def prey(r):
    rates = lambda t, y: y * np.array([r[0] - r[1] * y[1], r[3] * y[0] - r[2]])
    return scipy.integrate.solve_ivp(rates, (0, 5), [1., 1.], rtol=1e-11, atol=1e-11).y[0, -1]

  stock, fork = sides
  slopes = [(prey(runs.RATES + h) - prey(runs.RATES - h)) / 2e-5 for h in 1e-5 * np.eye(4)]
  for name, exact in (("prey", prey(runs.RATES)), ("gradient", slopes)):
    np.testing.assert_array_equal(fork[name], stock[name])
    np.testing.assert_allclose(fork[name], exact, rtol=1e-3)


def test_equinox_trains_as_on_stock(sides):
  stock, fork = (side["losses"] for side in sides)
  print(f"loss {fork[0]:.4f} to {fork[-1]:.4f}, off stock's by {abs(fork / stock - 1).max():.0e}")
  assert fork[-1] < fork[0] / 10
  np.testing.assert_allclose(fork, stock, rtol=1e-3)
