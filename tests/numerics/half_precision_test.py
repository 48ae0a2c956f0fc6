"""float16 results that fit, although a step on the way does not, against float64 on the host."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from helpers import data, mesh

LARGE = (900 * data(2, 300) - 1000).astype(np.float16)
MANY = (data(70_000) / 100).astype(np.float16)
WEIGHTS = (200 * data(2, 300, seed=1)).astype(np.float16)

# The function in JAX and on the host, and its operand.
CASES = dict(
    norm=(jnp.linalg.norm, np.linalg.norm, LARGE),
    small_norm=(jnp.linalg.norm, np.linalg.norm, np.float16([3e-4, 1e-4])),
    vector_norm=(lambda x: jnp.linalg.vector_norm(x, ord=3, axis=1),
                 lambda x: np.linalg.vector_norm(x, ord=3, axis=1), LARGE),
    std=(jnp.std, np.std, LARGE),
    nanstd=(jnp.nanstd, np.nanstd, LARGE),
    nanmean=(jnp.nanmean, np.nanmean, LARGE),
    average=(lambda x: jnp.average(x, weights=WEIGHTS), lambda x: np.average(x, weights=WEIGHTS),
             LARGE),
    cov=(jnp.cov, np.cov, LARGE / 4),
    corrcoef=(jnp.corrcoef, np.corrcoef, LARGE),
    standardize=(jax.nn.standardize,
                 lambda x: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True), LARGE),
    log_softmax=(jax.nn.log_softmax, scipy.special.log_softmax, MANY),
    logmeanexp=(jax.nn.logmeanexp, lambda x: np.log(np.exp(x).mean()), MANY),
    logsumexp=(jax.nn.logsumexp, scipy.special.logsumexp, MANY),
    softmax=(jax.nn.softmax, scipy.special.softmax, MANY),
    short_softmax=(jax.nn.softmax, scipy.special.softmax, MANY[:1000]))


@pytest.mark.parametrize("name", CASES)
def test_value_and_slope(name):
  f, reference, x = CASES[name]
  direction = (data(*x.shape, seed=2) * abs(x).max()).astype(np.float16)
  value, slope = jax.jit(lambda x, direction: jax.jvp(f, [x], [direction]))(x, direction)
  assert value.dtype == slope.dtype == np.float16
  x, step = x.astype(float), 1e-6 * direction.astype(float)
  difference = (reference(x + step) - reference(x - step)) / 2e-6
  for got, want in [(value, reference(x)), (slope, difference)]:
    np.testing.assert_allclose(got.astype(float), want, atol=3e-3 * abs(want).max() + 1e-7)


def test_dtypes_follow_the_usual_promotion():
  dtype = lambda f, *args, **kwargs: jax.eval_shape(lambda: f(*args, **kwargs)).dtype
  assert dtype(jnp.average, LARGE, weights=WEIGHTS.astype(np.float32)) == np.float32
  assert dtype(jnp.average, LARGE, weights=WEIGHTS.astype(np.int32)) == np.float16
  assert dtype(jnp.std, LARGE, dtype=np.float32) == np.float32
  with jax.numpy_dtype_promotion("strict"):
    assert dtype(jax.nn.standardize, x=LARGE, mean=LARGE, epsilon=1e-3) == np.float16


def test_short_sums_stay_in_half_precision():
  for f in (jax.nn.softmax, jax.nn.log_softmax):
    _, pullback = jax.eval_shape(lambda x, f=f: jax.vjp(f, x), LARGE)
    assert {x.dtype for x in jax.tree.leaves(pullback)} == {np.dtype(np.float16)}


@pytest.mark.sweep
def test_masked_and_sharded():
  keep = np.arange(140_000) % 2 == 0
  with jax.set_mesh(mesh(d=2, explicit=True)):
    x, keep = jax.device_put((np.zeros(140_000, np.float16), keep), jax.P("d"))
    got = jax.nn.log_softmax(x, where=keep)
  np.testing.assert_allclose(np.asarray(got)[:2], [-np.log(70_000), -np.inf], rtol=1e-3)
