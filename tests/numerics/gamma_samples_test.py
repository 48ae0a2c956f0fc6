"""The slopes of gamma samples in log space, against mpmath and against moments."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest

from helpers import mesh

KEY = jax.random.key(0)


def exact_slope(a, log_x):
  level = lambda a, log_x: mp.log(mp.gammainc(a, 0, mp.exp(log_x), regularized=True))
  with mp.workdps(40):
    point = (mp.mpf(float(a)), mp.mpf(float(log_x)))
    return float(-mp.diff(level, point, (1, 0)) / mp.diff(level, point, (0, 1)))


@pytest.mark.parametrize("dtype, rtol", [
    pytest.param(np.float32, 1e-5, id="float32"),
    pytest.param(np.float64, 1e-12, marks=pytest.mark.sweep),
    pytest.param(np.float16, 2e-3, marks=pytest.mark.sweep)])
def test_slope_keeps_the_level_of_the_cdf(dtype, rtol):
  a = np.geomspace(1e-2 if dtype == np.float16 else 1e-6, 3, 40).astype(dtype)
  with jax.enable_x64(dtype == np.float64):
    sample = lambda a: jax.random.loggamma(KEY, a, dtype=dtype)
    log_x, slope = jax.jvp(sample, [a], [np.ones_like(a)])
  np.testing.assert_allclose(slope, list(map(exact_slope, a, np.asarray(log_x))), rtol=rtol)


@pytest.mark.sweep
def test_gradient_of_the_mean_of_beta_and_dirichlet():
  """The mean is a / (a + b)."""
  a, n = 2e-3, 400_000
  for sample in (lambda s: jax.random.beta(KEY, s, a, (n,)),
                 lambda s: jax.random.dirichlet(KEY, jnp.stack([s, a]), (n,))[:, 0]):
    np.testing.assert_allclose(jax.grad(lambda s, f=sample: f(s).mean())(a), 1 / (4 * a), rtol=.1)


@pytest.mark.sweep
def test_curvature_far_out():
  """There log x is log(u) / a - 0.5772 + O(a)."""
  f = lambda a: jax.random.loggamma(KEY, a)
  np.testing.assert_allclose(jax.hessian(f)(1e-4), 2 * (f(1e-4) + .5772) / 1e-8, rtol=1e-4)


@pytest.mark.sweep
def test_a_slope_that_overflows_leaves_dirichlet_finite():
  f = lambda a: jax.random.dirichlet(KEY, a)[1]
  for derivative in (jax.grad, jax.jacfwd):
    assert np.isfinite(derivative(f)(jnp.array([1e-25, 1, 2]))).all()


@pytest.mark.sweep
def test_sharded_samples():
  f = lambda a, **options: jax.random.loggamma(KEY, a, (8,), **options).sum()
  want = jax.grad(f)(1e-3)
  with jax.set_mesh(mesh(d=2, explicit=True)):
    got = jax.jit(jax.grad(lambda a: f(a, out_sharding=jax.P("d"))))(1e-3)
  np.testing.assert_allclose(got, want, rtol=1e-5)
