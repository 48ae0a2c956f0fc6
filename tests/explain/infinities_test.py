"""An infinite output is followed to the overflow, the pole or the impossible observation."""

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import stats

from explain.tagged import eager_and_jit, explain, explain_inf, tag

both = pytest.mark.parametrize("wrap", eager_and_jit, ids=["eager", "jit"])


@both
def test_mask_that_reaches_no_output_is_not_blamed(wrap):
  def loss(x):
    weights = jax.nn.softmax(jnp.where(x > 0, x, -np.inf))  # harmless
    return (weights + jnp.exp(x)).sum()  # origin

  assert jax.debug.explain_inf(wrap(loss), jnp.array([-1, 2, 3], jnp.float16)) is None
  report = explain_inf("overflow", wrap(loss), jnp.array([-1, 2, 12], jnp.float16))
  assert (report.origin.operation, report.origin.index) == ("exp", (2,))
  assert report.infinity is report.origin and report.summary == "output is inf."


@pytest.mark.parametrize("largest", [
    jnp.max, lambda y: jnp.maximum(y[0], y[1]), lambda y: jnp.sort(y)[-1],
    lambda y: lax.cummax(y)[-1], jax.nn.logsumexp])
def test_mask_that_loses_to_an_overflow(largest):
  def f(x):
    big = jnp.exp(x)  # origin
    return largest(jnp.where(x > 0, big, -np.inf))  # harmless
  explain_inf("overflow", jax.jit(f), jnp.array([-1.0, 100.0]))


def test_mask_in_a_carry_that_loses_to_an_overflow():
  step = lambda best, x: (jnp.maximum(best, jnp.where(x > 0, jnp.exp(x), best)), None)  # origin
  f = lambda xs: lax.scan(step, -np.inf, xs)[0]
  report = explain_inf("overflow", f, jnp.array([-1.0, -1.0, 100.0, 1.0]))
  assert report.origin.steps == (("scan", 2),)


def test_mask_that_is_returned_does_not_hide_an_overflow():
  def f(x):
    masked = jnp.where(x > 0, x, -np.inf)  # harmless
    return masked, jnp.exp(x).sum()  # origin
  explain_inf("overflow", f, jnp.array([-1.0, 100.0]))


def test_label_that_is_masked_out():
  def loss(x):
    masked = jnp.where(jnp.arange(3) < 2, x, -np.inf)  # origin
    return -jax.nn.log_softmax(masked)[2]
  assert "labels" in explain_inf("domain", jax.jit(loss), jnp.ones(3)).remedy


@pytest.mark.parametrize("name, density, data", [
    ("gamma.logpdf", lambda x: stats.gamma.logpdf(x, 2.0), [0.5, 2.0, -0.25]),  # origin
    ("uniform.logpdf", lambda x: stats.uniform.logpdf(x, 0.0, 3.0), [0.5, 2.0, 4.0]),  # origin
    ("bernoulli.logpmf", lambda x: stats.bernoulli.logpmf(x, 1.0), [1, 1, 0]),  # origin
    ("poisson.logpmf", lambda x: stats.poisson.logpmf(x, 2.0), [0, 2, -1]),  # origin
])
def test_impossible_observation(name, density, data):
  report = explain_inf("domain", jax.jit(lambda y: density(y).sum()), np.array(data))
  assert report.origin.operation == f"jax.scipy.stats.{name}"
  assert (report.argument, report.index, report.origin.index) == ("y", (2,), (2,))


@pytest.mark.sweep
def test_bound_that_an_observation_breaks_is_quoted():
  f = lambda y: stats.beta.logpdf(y, 2.0, 3.0)  # origin
  report = explain_inf("domain", jax.jit(f), jnp.array([0.5, 1.5]))
  assert sorted(report.origin.operands) == [1, 1.5]


def test_infinite_bound_is_not_blamed():
  f = lambda x: jnp.clip(jnp.exp(x), -np.inf, np.inf)  # origin
  assert explain_inf("overflow", jax.jit(f), 100.0).origin.operation == "exp"


@pytest.mark.sweep
def test_observation_that_no_part_of_a_mixture_allows():
  def likelihood(y):
    parts = stats.expon.logpdf(y[:, None], jnp.array([0.0, 1.0]))  # origin
    return jax.nn.logsumexp(parts, axis=1).sum()
  assert explain_inf("domain", jax.jit(likelihood), jnp.array([0.5, -1.0])).index == (1,)


def test_nan_that_an_impossible_observation_makes():
  def ratio(y):
    density = stats.expon.logpdf(y)  # infinity
    return density - density.min()  # origin
  assert explain("domain", jax.jit(ratio), jnp.array([0.5, -1.0])).index == (1,)


def test_pole_names_the_zero():
  report = explain_inf("domain", lambda p: jnp.log(p).sum(), jnp.array([1.0, 0.0]))  # origin
  assert (report.argument, report.index) == ("p", (1,))


def test_pole_of_an_underflow():
  f = lambda x: jnp.log(jnp.exp(x))  # origin
  assert "underflow" in str(explain_inf("overflow", f, -200.0))


def test_small_float16_is_no_zero():
  report = explain_inf("overflow", lambda x: 1 / x, jnp.float16(1e-6))  # origin
  assert "pole" not in str(report)


def test_infinite_slope():
  report = explain_inf("domain", jax.grad(lambda x: jnp.sqrt(x)), 0.0)  # origin
  assert "slope" in report.remedy and "strong_zeros" not in report.remedy


def test_infinite_argument():
  assert explain_inf("input", lambda x: 2 * x, np.array([1, np.inf])).index == (1,)  # origin


def test_infinity_that_stands_for_a_nan():
  def f(x):
    root = jnp.sqrt(x)  # origin
    return jnp.where(jnp.isnan(root), jnp.inf, root)
  explain_inf("domain", f, -1.0)


def test_nan_is_no_infinity():
  assert jax.debug.explain_inf(jnp.sqrt, -1.0) is None


def test_misuse():
  with pytest.raises(TypeError, match="explain_inf takes a function"):
    jax.debug.explain_inf(jnp.ones(2))


# Each is finite on (0, 3), with its cause and a value at which it is not.
FAULTS = {
    "overflow": (lambda x: jnp.exp(x), "overflow", 100.0),  # overflow
    "pole": (lambda x: 1 / x, "domain", 0.0),  # pole
    "observation": (lambda x: stats.expon.logpdf(x), "domain", -1.0),  # observation
}
# Each hands on an infinity of a vector of four, beside others that reach no output.
LAYERS = [
    lambda y: 2 * y + jax.nn.softmax(jnp.where(jnp.arange(4) > 0, 1.0, -np.inf)),
    lambda y: jnp.roll(y, 1) + jnp.exp(jnp.log(jnp.zeros(4))),
    lambda y: jnp.full((4, 4), 0.25) @ y,
    lambda y: jnp.stack([jnp.full(4, -np.inf), abs(y)]).max(0),
    lambda y: jnp.concatenate([jnp.exp(jnp.full(2, 99.0)), jnp.cumsum(y)])[2:],
    lambda y: lax.scan(lambda c, x: (c + x, c + x), 0.0, y)[1],
    lambda y: lax.fori_loop(0, 3, lambda _, c: (c[0][::-1], 2 * c[1]), (y, np.inf))[0],
]
PLACES = [
    lambda f: f, jax.jit, jax.checkpoint, jax.vmap, lambda f: lambda x: lax.map(f, x),
    lambda f: lambda x: lax.cond(x.size > 0, f, lambda x: x - np.inf, x)]


def planted(test):
  return hypothesis.given(
      fault=st.sampled_from(sorted(FAULTS)), at=st.integers(0, 3), place=st.sampled_from(PLACES),
      layers=st.lists(st.sampled_from(LAYERS), max_size=4))(test)


def assert_is_named(fault, at, place, layers):
  def program(inputs):
    y = sum(place(f)(inputs[name]) for name, (f, *_) in FAULTS.items())
    for layer in layers:
      y = layer(y)
    return y.sum()

  inputs = {name: np.linspace(0.5, 2, 4, dtype=np.float32) for name in FAULTS}
  _, cause, inputs[fault][at] = FAULTS[fault]
  report = jax.debug.explain_inf(jax.jit(program), inputs)
  assert (report.cause, tag(report.origin)) == (cause, fault), report
  assert (*report.origin.index, *(step for _, step in report.origin.steps)) == (at,), report


@hypothesis.settings(max_examples=5)
@planted
def test_fault_planted_in_a_random_program(fault, at, place, layers):
  assert_is_named(fault, at, place, layers)


@pytest.mark.sweep
@hypothesis.settings(max_examples=100)
@planted
def test_faults_planted_in_many_random_programs(fault, at, place, layers):
  assert_is_named(fault, at, place, layers)
