import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from jax.scipy.stats import dirichlet, multinomial

from helpers import assert_close
from numerics.leaks import without_leaks

inf, nan = np.inf, np.nan


@pytest.mark.parametrize("x, alpha", [
    ([.25, .25, .5], [.5, 2, 14]), ([0, .25, .75], [1, 2, 3]), ([0, 0, 1], [1, 1, 3]),
    ([0, .25, .75], [2, 2, 3]), ([1e-37, 1], [.5, .01]),
    ([.25, .25, .5], [1e6, 1.001e6, 2e6])])
def test_dirichlet_values(x, alpha):
  for method in ("logpdf", "pdf"):
    got = without_leaks(getattr(dirichlet, method), np.float32(x), np.float32(alpha))
    assert_close(got, getattr(scipy.stats.dirichlet, method)(x, alpha), rtol=1e-4)


@pytest.mark.parametrize("x, n, p", [
    ([1, 0, 12], 13, [.25, .25, .5]), ([0, 2, 3], 5, [0, .25, .75]), ([1, 2, 2], 5, [0, .25, .75]),
    ([0, 0, 0], 0, [0, .25, .75]), ([-1, 3, 3], 5, [.25, .25, .5]), ([1, 1, 1], 5, [.25, .25, .5]),
    ([10**6, 1_001_000, 1_999_000], 4 * 10**6, [.25, .25, .5])])
def test_multinomial_values(x, n, p):
  for method in ("logpmf", "pmf"):
    got = without_leaks(getattr(multinomial, method), np.int32(x), n, np.float32(p))
    assert_close(got, getattr(scipy.stats.multinomial, method)(x, n, p), rtol=1e-4, atol=1e-12)


def test_off_the_simplex_and_invalid_parameters():
  x = np.float32([[-.5, 1.5], [.5, .25], [inf, 0], [nan, .5]]).T
  assert_close(dirichlet.logpdf(x, np.float32([2, 3])), np.float32([-inf, -inf, -inf, nan]))
  slope = jax.grad(lambda x, alpha: dirichlet.pdf(x, alpha).sum(), (0, 1))
  assert not any(g.any() for g in without_leaks(slope, x[:, :3], np.float32([2, 3])))
  assert np.isnan(dirichlet.pdf(np.float32([.5, .5]), np.float32([-1.5, 3])))
  assert np.isnan(multinomial.pmf(np.int32([0, 2]), 2, np.float32([-.5, 1.5])))


def test_slopes_are_those_of_the_textbook_formulas():
  x, alpha, counts = np.float32([.25, .25, .5]), np.float32([.5, 20, 14]), np.int32([1, 0, 12])
  digamma = scipy.special.digamma
  assert_close(jax.grad(dirichlet.logpdf, (0, 1))(x, alpha),
               ((alpha - 1) / x, np.log(x) - digamma(alpha) + digamma(alpha.sum())), rtol=1e-4)
  assert_close(jax.grad(multinomial.logpmf, 2)(counts, 13, x), counts / x, atol=1e-5)


def test_slopes_on_the_boundary():
  # 3 p (1 - p) ** 2, and 12 x (1 - x) ** 2.
  mass = lambda p: multinomial.pmf(np.int32([1, 2]), 3, jnp.array([p, 1 - p]))
  density = lambda x: dirichlet.pdf(jnp.array([x]), np.float32([2, 3]))
  assert_close([jax.grad(mass)(0.), jax.grad(jax.grad(mass))(0.)], [3, -12])
  assert_close([jax.grad(density)(0.), jax.grad(jax.grad(density))(0.)], [12, -48])
