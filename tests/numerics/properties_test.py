"""Identities between the methods of a distribution, at random parameters."""

import functools

import hypothesis
import hypothesis.strategies as st
import jax
import jax.scipy.stats
import numpy as np
import pytest
from numerics.row import quickly_compiled

from helpers import assert_close

SHAPE = st.floats(-1, 4).map(lambda exponent: 10 ** exponent)
CHANCE = st.floats(.001, .999)
CONTINUOUS = {
    "gumbel_r": st.tuples(), "t": st.tuples(SHAPE), "gamma": st.tuples(SHAPE),
    "beta": st.tuples(SHAPE.map(lambda a: a + .5), SHAPE.map(lambda b: b + .5)),
    "vonmises": st.tuples(SHAPE), "wrapcauchy": st.tuples(CHANCE),
    "truncnorm": st.tuples(st.floats(-30, 30), SHAPE).map(lambda p: (p[0], p[0] + p[1])),
}
DISCRETE = {
    "poisson": st.tuples(SHAPE), "geom": st.tuples(CHANCE),
    "binom": st.tuples(st.integers(1, 10**6).map(float), CHANCE),
}


@functools.cache
def around_the_quantile(name):
  family = getattr(jax.scipy.stats, name)

  @quickly_compiled
  def evaluate(q, *shapes):
    x = family.ppf(q, *shapes)
    cdf, slope = jax.value_and_grad(family.cdf)(x, *shapes)
    if name in CONTINUOUS:
      return cdf, family.sf(x, *shapes), slope, family.pdf(x, *shapes)
    return cdf, family.sf(x, *shapes), x, family.pmf(x, *shapes), family.ppf(cdf, *shapes)

  return evaluate


@pytest.mark.parametrize("name", CONTINUOUS)
@hypothesis.given(q=CHANCE, data=st.data())
def test_continuous_methods_agree(name, q, data):
  with jax.enable_x64():
    cdf, sf, slope, pdf = map(float, around_the_quantile(name)(q, *data.draw(CONTINUOUS[name])))
  assert_close([cdf, cdf + sf, slope], [q, 1, pdf], rtol=1e-8, atol=0)


@pytest.mark.parametrize("name", DISCRETE)
@hypothesis.given(q=CHANCE, data=st.data())
def test_discrete_methods_agree(name, q, data):
  with jax.enable_x64():
    cdf, sf, k, pmf, again = map(float, around_the_quantile(name)(q, *data.draw(DISCRETE[name])))
  assert cdf - pmf < q + 1e-12 and q < cdf + 1e-12
  assert again == k
  np.testing.assert_allclose(cdf + sf, 1, rtol=1e-14)
