import itertools

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import scipy.stats
from absl.testing import parameterized
from jax.scipy.stats import gamma

from helpers import assert_close, data, mesh, report, without_making_nan

inf, nan = np.inf, np.nan
METHODS = ("logpdf", "pdf", "logcdf", "cdf", "logsf", "sf")
ALL_ARGUMENTS = (0, 1, 2, 3)


def grid(*columns):
  return np.float32(list(itertools.product(*columns))).T


def reference(method, *args):
  with np.errstate(all="ignore"):
    return getattr(scipy.stats.gamma, method)(*np.float64(np.broadcast_arrays(*args)))


def test_likelihood_with_points_off_the_support():
  x, a, loc = np.float32([[2, 1, 3, inf], [2, 3, 2.5, 2], [0, 1.5, 3, 0]])
  likelihood = lambda a, loc: jax.vmap(gamma.pdf)(x, a, loc).sum()
  value, slopes = without_making_nan(jax.value_and_grad(likelihood, (0, 1)), a, loc)
  assert_close(value, scipy.stats.gamma.pdf(2, 2))
  assert_close(np.array(slopes)[:, 1:], np.zeros((2, 3)), atol=0)


@parameterized.named_parameters((method, method) for method in METHODS)
class MethodTest(parameterized.TestCase):

  def test_values_inside_on_the_edge_and_below(self, method):
    args = grid([-3, .5, .75, 2, 9], [.3, 1, 2, 6.5], [.5], [.5, 3])
    assert_close(without_making_nan(getattr(gamma, method), *args),
                 reference(method, *args), rtol=1e-4)

  def test_values_at_infinity_are_the_limits(self, method):
    below, above = reference(method, -1, 2), reference(method, 1e300, 2)
    above = -inf if method == "logpdf" else above
    points = {(-inf, 2, 0, 1): below, (1, 2, inf, 1): below, (1, inf, 0, 1): below,
              (1, .5, 0, inf): below, (inf, 2, 0, 1): above, (inf, .5, 0, 1): above,
              (1, 2, -inf, 1): above, (3e38, 2, 0, 1e-3): above}
    got = without_making_nan(getattr(gamma, method), *np.float32(list(points)).T)
    assert_close(got, np.array(list(points.values())))

  def test_derivatives_are_zero_outside_the_support(self, method):
    args = grid([-inf, -3e38, -2, inf], [.01, 1, 2, 300], [0], [1e-25, 2])
    for mode in (jax.jacfwd, jax.jacrev):
      slopes = jax.vmap(mode(getattr(gamma, method), ALL_ARGUMENTS))
      assert_close(np.array(without_making_nan(slopes, *args)), np.zeros(args.shape), atol=0)

  def test_derivatives_on_the_edge_are_finite(self, method):
    args = grid([1], [.5, 1, 1.5, 2, 3], [1], [2])
    for mode in (jax.jacfwd, jax.jacrev):
      slopes = jax.vmap(mode(getattr(gamma, method), ALL_ARGUMENTS))
      self.assertTrue(np.isfinite(without_making_nan(slopes, *args)).all())

  def test_derivatives_inside_are_mpmaths(self, method):
    def exact(x, a, loc, scale):
      z = (x - loc) / scale
      cdf = mpmath.gammainc(a, 0, z, regularized=True)
      value = {"pdf": z ** (a - 1) * mpmath.exp(-z) / mpmath.gamma(a) / scale,
               "cdf": cdf, "sf": 1 - cdf}[method.removeprefix("log")]
      return mpmath.log(value) if method.startswith("log") else value

    for point in ((2.5, 3.25, -.5, 1.5), (.75, .5, .25, 2.)):
      want = [float(mpmath.diff(exact, point, order)) for order in np.eye(4, dtype=int).tolist()]
      with jax.enable_x64():
        got = jax.grad(getattr(gamma, method), ALL_ARGUMENTS)(*point)
        assert_close(np.array(got), np.array(want), rtol=1e-9, atol=0)

  def test_nan_arguments_and_invalid_parameters_give_nan(self, method):
    rest = [(0, 0, 1), (-1.5, 0, 1), (2, 0, 0), (2, 0, -1), (nan, 0, 1), (2, nan, 1), (2, 0, nan)]
    points = [(x, *tail) for x in (-1, 0, 1, inf) for tail in rest] + [(nan, 2, 0, 1)]
    self.assertTrue(np.isnan(getattr(gamma, method)(*np.float32(points).T)).all())

  def test_checkify_reports_an_invalid_parameter(self, method):
    self.assertIn("nan generated", report(getattr(gamma, method), 1., -2.))

  def test_masked_missing_data_leaves_the_gradient_alone(self, method):
    def slope(x):
      total = lambda a: jnp.where(jnp.isnan(x), 0, getattr(gamma, method)(x, a, 0, a)).sum()
      return jax.grad(total)(2.)

    assert_close(slope(np.float32([1, nan, 3])), slope(np.float32([1, 3])))

  def test_result_types(self, method):
    f = getattr(gamma, method)
    for dtype in (jnp.bfloat16, jnp.float16, jnp.float32):
      got = jax.eval_shape(f, jnp.ones((2, 1), dtype), jnp.ones(3, dtype))
      self.assertEqual((got.shape, got.dtype), ((2, 3), dtype))
    self.assertTrue(f(1., 2.).weak_type)

  def test_under_shard_map(self, method):
    f = jax.shard_map(getattr(gamma, method), mesh=mesh(i=4),
                      in_specs=(jax.P("i"), jax.P()), out_specs=jax.P("i"))
    x = data(8) - 1.3
    assert_close(jax.jit(f)(x, 2.), reference(method, x, 2.), rtol=1e-4)


def test_point_whose_distance_below_the_support_underflows():
  assert gamma.pdf(-1e-30, .5, 0., 1e10) == 0


def test_slopes_on_the_edge_are_those_from_inside():
  slope = lambda f, a: jax.grad(f)(0., a, 0., 2.)
  # With a = 1 the density is exp(-x / 2) / 2, and with a = 2 it is x exp(-x / 2) / 4.
  assert_close([slope(f, 1.) for f in (gamma.logpdf, gamma.pdf, gamma.cdf, gamma.sf, gamma.logsf)],
               [-.5, -.25, .5, -.5, -.5])
  assert_close(slope(gamma.pdf, 2.), .25)


@hypothesis.given(x=st.floats(-5, 30), a=st.floats(.2, 20), scale=st.floats(.2, 5))
def test_cdf_and_sf_add_up_and_slope_by_the_density(x, a, scale):
  hypothesis.assume(abs(x) > 1e-3)
  cdf, slope = jax.value_and_grad(gamma.cdf)(x, a, 0., scale)
  assert_close(cdf + gamma.sf(x, a, 0., scale), 1.)
  assert_close(slope, scipy.stats.gamma.pdf(x, a, 0., scale), rtol=1e-3)
