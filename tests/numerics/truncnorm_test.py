"""Quantiles of the truncated normal, where rounding loses their distance from a bound or from 0."""

import jax
import numpy as np
from jax.scipy.stats import truncnorm
from scipy import stats

from helpers import assert_close


def test_far_out_the_distribution_is_exponential():
  a = np.float32([1e3, 1e4, 1e20])
  slopes = jax.vmap(jax.value_and_grad(truncnorm.ppf, (0, 1)), (None, 0, None))(.8, a, np.inf)
  assert_close(slopes, (a + np.log(5) / a, (5 / a, np.ones(3))), rtol=2e-5, atol=0)


def test_near_the_centre():
  q = np.float32([.5, .500001, .6])
  assert_close(truncnorm.ppf(q, -2., 2.), stats.truncnorm.ppf(np.float64(q), -2, 2), atol=1e-15)
