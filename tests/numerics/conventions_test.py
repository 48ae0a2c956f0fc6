"""What holds for all distributions alike."""

import pickle

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from jax.experimental import jet
from jax.scipy import stats

from helpers import assert_close
from numerics.distributions import log_choose
from numerics.leaks import without_leaks

inf = np.inf


def to_second_order(f, x):
  return [float(g(x)) for g in (f, jax.grad(f), jax.grad(jax.grad(f)))]


@pytest.mark.parametrize("f, at, want", [
    (lambda x: stats.beta.pdf(x, 1., 3.), 0., [3, -6, 6]),        # 3 (1 - x) ** 2
    (lambda x: stats.beta.pdf(x, 2., 3.), 1., [0, 0, 24]),        # 12 x (1 - x) ** 2
    (lambda x: stats.chi2.pdf(x, 4.), 0., [0, .25, -.25]),        # x exp(-x / 2) / 4
    (lambda x: stats.pareto.cdf(x, 2.), 1., [0, 2, -6]),          # 1 - x ** -2
    (lambda x: stats.uniform.logcdf(x), 1., [0, 1, -1]),          # log(x)
    (lambda q: stats.expon.ppf(q), 0., [0, 1, 1]),                # -log(1 - q)
    (lambda p: stats.bernoulli.logpmf(1, p), 1., [0, 1, -1]),     # log(p)
    (lambda p: stats.binom.pmf(1, 3, p), 0., [0, 3, -12]),        # 3 p (1 - p) ** 2
    (lambda p: stats.binom.cdf(1, 3, p), 1., [0, 0, 6]),          # (1 - p) ** 2 (1 + 2 p)
    (lambda p: stats.nbinom.pmf(1, 2, p), 1., [0, -2, -8]),       # 2 p ** 2 (1 - p)
    (lambda mu: stats.poisson.sf(0, mu), 0., [0, 1, -1]),         # 1 - exp(-mu)
    (lambda p: stats.geom.logcdf(1, p), 1., [0, 1, -1]),          # log(p)
])
def test_derivatives_on_an_edge_are_those_from_inside(f, at, want):
  assert_close(to_second_order(f, at), want)


def test_edge_with_a_constant_scale():
  assert_close(jax.jit(lambda x: stats.pareto.logpdf(x, 2., 0., 41.))(np.float32([41, 41])),
               np.full(2, np.log(2 / 41)))


def test_binomial_extends_to_a_fractional_n():
  exact = lambda n: log_choose(n, 4) + 4 * mp.log(.25) + (n - 4) * mp.log(.75)
  for n in (3.5, 4., 9.25):
    got = jax.value_and_grad(stats.binom.logpmf, 1)(4, n, .25)
    assert_close(got, (float(exact(n)), float(mp.diff(exact, n))))


def test_quantile_of_a_probability_that_is_met_exactly():
  assert stats.binom.ppf(np.float32([1, 6, 16, 26, 31]) / 32, 5, .5).tolist() == [0, 1, 2, 3, 4]
  assert stats.geom.isf(2. ** -np.arange(1, 60), .5).tolist() == list(range(1, 60))


def test_quantile_of_a_certain_outcome():
  assert stats.geom.ppf(.3, 1.) == stats.geom.isf(.3, 1.) == 1


def test_bernoulli_quantile_at_zero_is_stocks():
  assert stats.bernoulli.ppf(np.float32([0, .5, .75, 1]), .5).tolist() == [0, 0, 1, 1]


def test_infinite_shapes_give_the_limit():
  f = lambda big: [stats.beta.cdf(.5, big, 2.), stats.pareto.sf(1.5, big),
                   stats.poisson.cdf(3, big), stats.gennorm.pdf(.5, big), stats.t.cdf(1., big)]
  assert_close(without_leaks(f, inf), [0, 0, 0, .5, scipy.stats.norm.cdf(1)])


def test_counts_beyond_32_bits():
  for k in (10**10, np.array([10**10])):
    assert_close(stats.poisson.logpmf(k, 1e10).sum(), -np.log(2e10 * np.pi) / 2)


def test_empty_arrays():
  for f in (stats.t.ppf, stats.poisson.isf, lambda k, a: stats.betabinom.cdf(k, 9, a, a)):
    assert jax.eval_shape(f, jnp.zeros((0, 3)), 2.).shape == (0, 3)


def test_complex_step():
  assert stats.uniform.pdf(np.complex64(.5 + 1e-9j)) == 1
  assert_close(stats.norm.logpdf(2 + 1e-10j, 0, 2).imag * 1e10, -.5)
  assert_close(stats.expon.ppf(.5 + 1e-10j).imag * 1e10, 2)
  with pytest.raises(TypeError, match="complex"):
    stats.gamma.pdf(1j, 2.)


def test_taylor_mode():
  _, series = jet.jet(stats.norm.logpdf, (2.,), ((1., 0., 0.),))
  assert_close(series, [-2, -1, 0])
  _, series = jet.jet(lambda df: stats.t.logpdf(0., df), (3.,), ((1., 0.),))
  peak = lambda df: mp.loggamma((df + 1) / 2) - mp.loggamma(df / 2) - mp.log(df) / 2
  assert_close(series, [float(mp.diff(peak, 3, order)) for order in (1, 2)], rtol=1e-4)
  assert_close(jet.jet(jax.nn.relu, (2.,), ((3., 1.),))[1], [3, 1])


def test_methods_pickle_by_name_and_have_a_docstring():
  assert pickle.loads(pickle.dumps(stats.t.logsf)) is stats.t.logsf
  assert "Log survival function" in stats.t.logsf.__doc__ and "df > 0" in stats.t.logsf.__doc__


def test_lists_are_refused():
  with pytest.raises(TypeError, match=r"norm\.cdf requires ndarray"):
    stats.norm.cdf([1., 2.])
