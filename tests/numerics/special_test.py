"""What the table cannot say about special functions."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
import scipy.special
from jax.scipy import special

from helpers import assert_close
from numerics.distributions import gamma_lower
from numerics.leaks import without_leaks

inf = np.inf


@pytest.mark.parametrize("f, sign", [
    (jax.nn.softplus, 1), (jax.nn.log_sigmoid, -1), (lambda x: jnp.logaddexp(0., x), 1),
    (lambda x: jnp.logaddexp(x, 0.), 1)])
def test_curvature_in_the_tails(f, sign):
  x = np.array([-60., -19, 0, 19, 60])
  want = sign * scipy.special.expit(x) * scipy.special.expit(-x)
  assert_close(jax.vmap(jax.grad(jax.grad(f)))(x), want, atol=0)


def test_slope_of_dawsn_far_out():
  x = np.float32([1e4, -3e6, inf])
  assert_close(jax.vmap(jax.grad(special.dawsn))(x), -.5 / x ** 2, atol=0)


@pytest.mark.parametrize("order", [0, 1])
def test_slopes_of_scaled_bessel_functions_far_out(order):
  x = np.float32([11, 13, -2e3, 1e6])
  exact = lambda x: mp.besseli(order, x) * mp.exp(-abs(x))
  f = (special.i0e, special.i1e)[order]
  for n in (1, 2):
    f = jax.grad(f)
    want = [float(mp.diff(exact, mp.mpf(float(point)), n)) for point in x]
    np.testing.assert_allclose(jax.jit(jax.vmap(f))(x), want, rtol=2e-4)


def test_curvature_of_erfcx_on_an_array():
  x = np.float32([-.5, 1, 9])
  slope = jax.grad(lambda x: special.erfcx(x).sum())
  want = [float(mp.diff(lambda x: mp.exp(x * x) * mp.erfc(x), float(point), 2)) for point in x]
  assert_close(jax.grad(lambda x: slope(x).sum())(x), np.array(want))


def test_wofz_far_out():
  z = np.complex64([1 + 1j, 2 - .5j, 10j, 40 + 3j, -1e25 + 1j, complex(inf, -1), complex(0, inf)])
  np.testing.assert_allclose(without_leaks(special.wofz, z), scipy.special.wofz(z), rtol=1e-5)
  slope = jax.grad(special.wofz, holomorphic=True)(np.complex64(1e4j))
  np.testing.assert_allclose(slope, 1e-8j / np.sqrt(np.pi), rtol=1e-5)


@pytest.mark.parametrize("x", [np.float32([80, 88, 93, 94]), np.float64([700, 709, 716, 717])])
def test_expi_up_to_overflow(x):
  with jax.enable_x64(x.dtype == np.float64), np.errstate(over="ignore"):
    want = np.array([float(mp.ei(float(point))) for point in x]).astype(x.dtype)
    np.testing.assert_allclose(special.expi(x), want, rtol=50 * np.finfo(x.dtype).eps)


def test_curvature_of_the_linear_boxcox_at_zero():
  assert jax.hessian(special.boxcox)(0., 1.) == jax.hessian(special.boxcox1p)(-1., 1.) == 0


def test_owens_t_in_double_precision_after_single():
  f = jax.jit(special.owens_t)
  f(np.float32([.5]), np.float32([.75]))
  with jax.enable_x64():
    assert_close(f(np.array([.5]), np.array([.75])), scipy.special.owens_t([.5], .75), 1e-13, 0)


def test_slope_of_betaln_beside_a_tiny_argument():
  want = -1e-10 * scipy.special.polygamma(1, 2.5)
  assert_close(jax.jit(jax.grad(special.betaln, 1))(1e-10, 2.5), want, atol=0)


def test_betaincinv_has_slopes_in_its_shapes():
  """For b = 1 it is y ** (1 / a)."""
  slopes = lambda f: jax.value_and_grad(lambda a: jax.grad(f, 1)(a, .25))(3.)
  assert_close(slopes(lambda a, y: special.betaincinv(a, 1., y)),
               slopes(lambda a, y: y ** (1 / a)), rtol=1e-3)


def test_gamma_inverses_have_a_curvature_in_reverse_mode():
  start = scipy.special.gammaincinv(3, .75)
  root = lambda a: mp.findroot(lambda x: gamma_lower(a, x) - .75, start)
  want = float(mp.diff(root, 3, 2))
  assert_close(jax.grad(jax.grad(special.gammaincinv))(3., .75), want, rtol=1e-3)
  assert_close(jax.grad(jax.grad(special.gammainccinv))(3., .25), want, rtol=1e-3)


def test_product_of_gammainc_and_gamma_in_log_space():
  lower = lambda a: jnp.exp(special.log_gammainc(a, 1.5) + special.gammaln(a))
  value, slope = without_leaks(jax.value_and_grad(lower), 60.)
  exact = lambda a: mp.gammainc(a, 0, 1.5)
  assert_close((value, slope), (float(exact(60)), float(mp.diff(exact, 60))), rtol=1e-4)


def test_slopes_at_the_ends_of_the_incomplete_functions():
  assert jax.grad(special.gammainc, 1)(1., 0.) == 1
  assert jax.grad(jax.grad(special.gammainc, 1), 1)(2., 0.) == 1
  assert_close([jax.grad(special.betainc, 2)(*p) for p in ((1., 3., 0.), (2.5, 1., 1.))], [3, 2.5])


def test_complex_loggamma_far_to_the_left():
  z = np.complex64([-70.5 + .25j, -70.5 - 3j, -300.25, -3e5 + 40j])
  assert_close(special.loggamma(z), scipy.special.loggamma(np.complex128(z)), rtol=2e-6)
  assert_close(jax.jacfwd(special.loggamma, holomorphic=True)(z[0]),
               scipy.special.digamma(complex(z[0])), rtol=1e-5)


def test_no_loop_runs_for_ever():
  assert np.isfinite(special.loggamma(np.complex64(-1e12 + 1j)))
  assert np.isnan(special.hyp2f1(-1e30, 1., 1., .5))
  with jax.enable_x64():
    assert_close(special.gammainc(1e30, 1e30), .5)


def test_infinite_base_to_a_negative_power_is_flat():
  assert jax.grad(jnp.power, (0, 1))(inf, -1.5) == (0, 0)


def test_logaddexp_of_two_impossible_paths_has_a_finite_slope():
  assert without_leaks(jax.grad(jnp.logaddexp, (0, 1)), -inf, -inf) == (.5, .5)


def test_logsumexp_ignores_what_a_zero_weight_masks():
  a, b = np.float32([1, 2, 500, inf, np.nan]), np.float32([1, 1, 0, 0, 0])
  in_a, in_w = jax.grad(lambda a, w: special.logsumexp(a, b=b * w), (0, 1))(a, np.ones(5, "f"))
  want = np.float32([*scipy.special.softmax([1, 2]), 0, 0, 0])
  assert_close((in_a, in_w), (want, want))


@pytest.mark.optimized
def test_logsumexp_ignores_padding_beside_small_weights():
  a, mask = np.float32([-100, -101, 0]), np.float32([1, 1, 0])
  f = lambda w: special.logsumexp(a, b=w * mask)
  shares = np.exp([0, -1]) / np.exp([0, -1]).sum()
  slope = np.float32([*shares, 0])
  assert_close(jax.jit(jax.grad(f))(np.full(3, 1e-9, "f")), slope / 1e-9)
  assert_close(jax.jit(jax.hessian(f))(np.full(3, 1e-4, "f")), -np.outer(slope, slope) / 1e-8)


def test_slope_in_a_weight_that_has_underflowed():
  f = lambda t: special.logsumexp(np.float32([0, 200]), b=jnp.exp(t))
  assert_close(jax.grad(f)(np.float32([-5, -200])), np.float32([1, 0]))


@pytest.mark.optimized
def test_log_softmax_compiled_with_a_temperature():
  x = 3 * np.random.default_rng(0).normal(size=(32, 100)).astype(np.float32)
  got = jax.jit(lambda x: jax.nn.log_softmax(x / .7))(x)
  assert_close(got, scipy.special.log_softmax(x.astype(float) / .7, -1), atol=1e-5)


def test_log_softmax_with_a_mask_of_lower_rank():
  got = jax.nn.log_softmax(np.ones((2, 3)), axis=1, where=np.array([True, False, True]))
  assert_close(got, np.full((2, 3), -np.log(2)) - [0, inf, 0])


def test_log_softmax_of_ties_and_of_a_masked_row():
  x, where = np.float32([[3, 3, -1], [1, 2, 3]]), np.array([[True] * 3, [False] * 3])
  got = without_leaks(lambda x: jax.nn.log_softmax(x, where=where), x)
  assert_close(got, np.stack([scipy.special.log_softmax(x[0]), np.full(3, -inf)]))


@pytest.mark.parametrize("custom_jvp", [False, True])
def test_softmax_of_a_masked_row(custom_jvp):
  x, where = np.float32([[3, 3, -1], [1, 2, 3]]), np.array([[True] * 3, [False] * 3])
  with jax.softmax_custom_jvp(custom_jvp):
    got = without_leaks(lambda x: jax.nn.softmax(x, where=where), x)
    assert np.isnan(jax.nn.softmax(np.float32([-inf, 0]), where=np.array([True, False]))[0])
  assert_close(got, np.stack([scipy.special.softmax(x[0]), np.zeros(3)]))


def test_arguments_may_be_named():
  assert_close(special.betainc(x=.25, b=3, a=2), scipy.special.betainc(2, 3, .25))
  with pytest.raises(TypeError, match="'x'"):
    special.gammainc(1.)


def test_complex_arguments_are_refused():
  with pytest.raises(ValueError, match="log_gammainc does not support complex"):
    special.log_gammainc(1j, 1.)


def test_zeta_moves_no_constant_to_the_device():
  x = jax.device_put(np.float32([2, 3]))
  with jax.transfer_guard("disallow"):
    value = special.zeta(x, x)
  assert_close(value, scipy.special.zeta([2, 3], [2, 3]))
