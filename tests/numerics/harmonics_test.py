import jax
import numpy as np
import pytest
import scipy.special
from jax.scipy.special import sph_harm_y

from helpers import assert_close, without_making_nan

N, M = np.int32([(n, m) for n in range(5) for m in range(-n, n + 1)]).T


@pytest.mark.parametrize("pole", [0, np.pi])
def test_slopes_at_the_poles(pole):
  f = lambda theta: sph_harm_y(N, M, theta * np.ones(len(N)), .7 * np.ones(len(N)), n_max=4)
  inside = abs(pole - 1e-9)
  _, slope, curvature = scipy.special.sph_harm_y(N, M, inside, .7, diff_n=2)
  assert_close(without_making_nan(jax.jacfwd(f), np.float32(pole)), slope[:, 0], atol=1e-5)
  assert_close(jax.hessian(lambda t: f(t).real)(np.float32(pole)), curvature[:, 0, 0].real, atol=1e-4)


def test_arguments_broadcast():
  theta = np.float32([1e-5, .4, 2.5, -1])[:, None]
  assert_close(sph_harm_y(N, M, theta, 2.), scipy.special.sph_harm_y(N, M, theta, 2.), atol=1e-6)


def test_high_degree():
  m = np.int32([0, -7, 150, 301])
  assert_close(sph_harm_y(300, m, 1.25, 0.), scipy.special.sph_harm_y(300, m, 1.25, 0.), atol=1e-4)


def test_degree_above_n_max_is_nan():
  assert np.isnan(sph_harm_y(np.int32([2, 3]), np.int32([0, 0]), 1., 1., n_max=2)).tolist() == [0, 1]
