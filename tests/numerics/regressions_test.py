"""Programs as users compile them, on which a rewritten function must be as good as stock's."""

import folx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax.scipy import special, stats

from helpers import assert_close

inf = np.inf
pytestmark = pytest.mark.optimized


def test_det_of_a_kernel_matrix_with_repeated_points():
  t = np.array([0, .1, .3, .5, .8, .8, .8])
  kernel = np.float32(np.exp(-(t[:, None] - t) ** 2 / .02) + 1e-4 * np.eye(7))
  slope = jax.grad(lambda k: jnp.log(jnp.linalg.det(k)))
  first, second = jax.jit(lambda k: jax.jvp(slope, (k,), (jnp.eye(7),)))(kernel)
  inverse = np.linalg.inv(np.float64(kernel))
  assert_close(np.diag(first), np.diag(inverse), rtol=1e-2)
  assert_close(np.diag(second)[4:], -np.diag(inverse @ inverse)[4:], rtol=1e-2)


def test_curvature_of_det_with_two_equal_columns():
  a = np.float32(np.random.default_rng(0).normal(size=(200, 4, 4)))
  a[..., 1] = a[..., 0]
  f = lambda t: jnp.linalg.det(a + t * jnp.eye(4))
  want = np.array([2 * np.poly(-np.float64(matrix))[2].real for matrix in a])
  assert_close(jax.jit(jax.jacfwd(jax.jacfwd(f)))(0.), want, atol=1e-4)


@pytest.mark.parametrize("f, at, want", [
    (lambda x: special.gammainc(.5, x), 0., [inf, -inf]),
    (lambda x: special.gammaincc(1.5, x), 0., [0, -inf]),
    (lambda x: special.betainc(2., .5, x), 1., [inf, inf]),
    (lambda x: special.log_gammainc(2., x), 0., [inf, -inf]),
    (special.spence, 0., [-inf, inf]),
    (stats.norm.ppf, 1., [inf, inf]),
    (stats.expon.isf, 0., [-inf, inf]),
    (stats.poisson.entropy, 0., [inf, -inf]),
    (lambda p: stats.bernoulli.logpmf(0, p), 1., [-inf]),
    (lambda mu: stats.poisson.logpmf(2, mu), 0., [inf]),
    (lambda p: stats.multinomial.logpmf(np.array([1, 2]), 3, jnp.stack([p, 1 - p])), 0., [inf]),
])
def test_infinite_slope_where_a_domain_ends(f, at, want):
  for derivative in want:
    f = jax.jacfwd(f)
    assert f(at) == derivative


@pytest.mark.parametrize("a, want", [(.5, -inf), (1., -inf), (1.5, 0)])
@pytest.mark.parametrize("f", [special.gammainc, lambda a, x: special.betainc(a, 2., x)])
def test_mixed_derivative_on_the_edge_in_either_order(f, a, want):
  assert jax.grad(jax.grad(f, 0), 1)(a, 0.) == jax.grad(jax.grad(f, 1), 0)(a, 0.) == want


def test_slope_of_hyp1f1_at_a_pole_has_the_sign_of_its_neighbours():
  a, b, x = (grid.ravel() for grid in np.meshgrid([2., -.5, -1.7], [0., -1., -2.], [.7, -1.5]))
  near = np.sign(scipy.special.hyp1f1(a, b + 2e-7, x) - scipy.special.hyp1f1(a, b + 1e-7, x))
  assert_close(jax.vmap(jax.grad(special.hyp1f1, 1))(a, b, x), near * inf)


def test_curvature_of_xlogy_where_the_square_underflows():
  assert_close(jax.jit(jax.hessian(special.xlogy, 1))(1e-30, 1e-25), -1e20)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_slope_in_an_extreme_scale(scale, shape):
  f = lambda scale, x: stats.norm.logpdf(x, 0., scale).sum()
  got = jax.jit(jax.grad(f))(np.full(shape, scale, np.float32), np.float32(2 * scale))
  assert_close(got, np.full(shape, 3 / scale), atol=0)


def test_second_derivative_through_vmap():
  slope = jax.grad(lambda scale: jax.vmap(stats.expon.logsf, (None, None, 0))(2., 0., scale).sum())
  assert_close(jax.jit(jax.grad(lambda scale: slope(scale).sum()))(jnp.ones(3)), np.full(3, -4.))


def test_reverse_curvature_of_det_through_vmap():
  a = np.float32([np.diag([0, 1, 2, 3]), np.diag([1, 1, 2, 3])])
  f = jax.jit(lambda t: jax.vmap(jnp.linalg.det)(a + t * jnp.eye(4)).sum())
  assert_close(jax.grad(jax.grad(f))(0.), 22. + 34.)


def test_masked_xlogy_whose_slope_overflows():
  f = lambda y: special.xlogy(np.float32([1e6, 2]), y)[1]
  assert_close(jax.jit(jax.grad(f))(np.float32([1e-36, 4])), np.array([0, .5]))


def test_polygamma_takes_the_array_protocol():
  class Wrapped:
    def __jax_array__(self):
      return jnp.array([.5, 2.])

  assert_close(special.polygamma(1, Wrapped()), scipy.special.polygamma(1, [.5, 2.]))


@pytest.mark.parametrize("density", [stats.norm.logpdf, stats.cauchy.pdf, stats.expon.logpdf])
def test_folx_builds_no_hessian_of_a_density(density):
  def flops(size):
    laplacian = folx.forward_laplacian(lambda x: density(x, 0., x[1]).sum(), 6)
    return jax.jit(laplacian).lower(jnp.ones(size)).compile().cost_analysis()["flops"]

  assert flops(64) < 5 * flops(32)  # A Hessian for each element would make it 8 times.
