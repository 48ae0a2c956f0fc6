"""The step that is named is the first whose NaN reaches the output."""

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from explain.tagged import explain


def test_step_and_lane_of_a_stacked_output():
  def step(level, drop):
    return level - drop, jnp.log(level - drop)  # origin

  f = jax.vmap(lambda drops: lax.scan(step, 5.0, drops)[1])
  origin = explain("domain", f, jnp.array([[0.1] * 8, [0.9] * 8])).origin
  assert (origin.steps, origin.lanes) == ((("scan", 5),), (1,))


@pytest.mark.parametrize("reverse, first", [(False, 300), (True, 70_000)])
def test_long_scan(reverse, first):
  def f(xs):
    step = lambda h, x: (jnp.tanh(jnp.ones((3, 3)) @ h) + jnp.log(x), None)  # origin
    return lax.scan(step, jnp.ones(3), xs, reverse=reverse)[0]

  xs = jnp.ones(100_000).at[jnp.array([300, 70_000])].set(-1)
  assert explain("domain", f, xs).origin.steps == (("scan", first),)


def test_nan_that_a_later_one_replaces():
  def step(c, i):
    c += jnp.log(jnp.where(i == 10, -1.0, 1.0))  # harmless
    return jnp.where(i == 500, jnp.sqrt(-1.0 * i), c), None  # origin

  f = lambda c: lax.scan(step, c, jnp.arange(1000))[0]
  assert explain("domain", f, 0.0).origin.steps == (("scan", 500),)


@jax.jit
def shift_register(x, resets):
  def step(c, inputs):
    x, reset = inputs
    return jnp.roll(jnp.where(reset, 0, c) + jnp.log(x), 1), None  # origin
  return lax.scan(step, jnp.zeros(3), (x, resets))[0]


cells = st.sets(st.tuples(st.integers(0, 19), st.integers(0, 2)), max_size=8)


@hypothesis.settings(max_examples=8)
@hypothesis.given(births=cells, resets=cells)
def test_against_a_loop_that_keeps_labels(births, resets):
  x, reset, labels = np.ones((20, 3), np.float32), np.zeros((20, 3), bool), [None] * 3
  for step in range(20):
    for i in range(3):
      if (step, i) in resets:
        reset[step, i], labels[i] = True, None
      if (step, i) in births:
        x[step, i], labels[i] = -1, labels[i] or (step, i)
    labels = [labels[-1], *labels[:-1]]

  report = jax.debug.explain_nan(shift_register, x, reset)
  found = report and (report.origin.steps[0][1], *report.origin.index)
  assert found == next(filter(None, labels), None)


@pytest.mark.parametrize("guarded", [
    lambda h: jax.scipy.stats.norm.pdf(1.0, 0.0, h), lambda h: jnp.median(jnp.stack([h, h, h])),
    lambda h: jnp.where(h > 0, h, jnp.nan)])
def test_nan_that_each_step_writes_anew(guarded):
  step = lambda h, x: (1 + guarded(h) / 2 + jnp.log(x), None)  # origin
  f = lambda xs: lax.scan(step, 1.0, xs)[0]
  assert explain("domain", f, jnp.ones(20_000).at[3].set(-1)).origin.steps == (("scan", 3),)


def test_nan_in_the_initial_carry():
  f = lambda c: lax.fori_loop(0, 50, lambda i, c: jnp.roll(c, 1), c)  # origin
  assert explain("input", f, jnp.array([1.0, np.nan, 2.0])).index == (1,)


def test_overflow_long_before_the_nan():
  def f(x):
    grown = lax.fori_loop(0, 1000, lambda i, x: x * 2, x)  # infinity
    return jnp.sin(grown)  # origin
  assert explain("overflow", f, 1.0).infinity.steps == (("scan", 127),)


def test_batched_while_loop():
  def f(x, steps):
    def body(state):
      i, total = state
      return i + 1, total + jnp.log(x - i - 0.5)  # origin
    return lax.while_loop(lambda state: state[0] < steps, body, (0, 0.0))[1]

  # The first lane would fail at step 2, but it has finished.
  origin = explain("domain", jax.vmap(f), jnp.array([2.0, 6.0]), jnp.array([2, 9])).origin
  assert (origin.steps, origin.lanes) == ((("while_loop", 6),), (1,))


def test_nested_loops_and_branches():
  def inner(state):
    j, total, i = state
    bad = lambda total: total + jnp.sqrt(-1.0 * i)  # origin
    return j + 1, lax.cond((i == 3) & (j == 2), bad, lambda total: 2 * total, total), i

  def outer(total, i):
    total = lax.while_loop(lambda state: state[0] < 4, inner, (0, total, i))[1]
    return lax.scan(lambda c, _: (c / 2, None), total, length=2)[0], None

  f = lambda x: lax.scan(outer, x, jnp.arange(9))[0]
  assert explain("domain", f, 1.0).origin.steps == (("scan", 3), ("while_loop", 2))


def test_padded_step_in_the_backward_pass():
  def loss(w, xs):
    def step(h, x):
      new = jnp.tanh(w @ h + x)  # origin
      return jnp.where(jnp.isnan(x), h, new), None  # mask
    return lax.scan(step, jnp.ones(2), xs)[0].sum()

  report = explain("masked", jax.grad(loss), jnp.eye(2), jnp.ones(40).at[17].set(np.nan))
  assert (report.argument, report.index, report.mask.steps) == ("xs", (17,), (("scan", 17),))


def test_mask_after_the_loop():
  def loss(w, xs):
    step = lambda h, x: (h * w, jnp.sqrt(h * x))  # origin
    ys = lax.scan(step, 1.0, xs)[1]
    return jnp.where(xs > 0, ys, 0).sum()  # mask
  explain("masked", jax.grad(loss), 1.0, jnp.array([1.0, 2.0, -1.0, -1.0]))


def test_random_keys_in_the_carry():
  def step(state, _):
    key, noise = jax.random.split(state[0])
    return (key, state[1] + jnp.sqrt(2 + jax.random.normal(noise))), None  # origin
  explain("domain", lambda key: lax.scan(step, (key, 0.0), length=500)[0][1], jax.random.key(0))
