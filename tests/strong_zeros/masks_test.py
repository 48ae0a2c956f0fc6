"""A function as first written has the derivatives of its twin, which never sees the bad points."""

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from helpers import data
from strong_zeros.modes import FIRST_ORDER, SECOND_ORDER, assert_cured, strong


def root(x):
  return jnp.where(x > 0, jnp.sqrt(x), 0)


def test_where_needs_no_second_where():
  assert strong(jax.grad(root), -1.0) == 0
  assert np.isnan(jax.grad(root)(-1.0))


PADDED = np.float32([[1, 2], [np.nan, np.inf], [-1, 0.5]])
ROWS = np.array([0, 2])
KEEP = np.array([True, False, True])
UPPER = np.triu_indices(3, 1)
MATRICES = np.float32([[[2, 1], [1, 2]], [[-9, 0], [0, -9]]])


def attention(x, mask):
  return jax.nn.softmax(x @ x.T + jnp.where(mask, 0, -jnp.inf)) @ x


def recurrence(w, inputs):
  step = lambda h, x: (jnp.where(jnp.isnan(x[0]), h, jnp.tanh(w @ h + x)), None)
  return lax.scan(jax.checkpoint(step), jnp.ones(2), inputs)[0]


def shifted(s, a):
  return a + s * jnp.eye(2)


CASES = {
    "entropy": (lambda p: jnp.where(p > 0, p * jnp.log(p), 0),
                lambda p: p[1:] * jnp.log(p[1:]), [0, 0.3, 0.7]),
    "sinc": (lambda x: jnp.where(x != 0, jnp.sin(x) / x, 1),
             lambda x: jnp.sin(x[1]) / x[1], [0, 0.5]),
    "overflow": (lambda x: jnp.where(x < 30, jnp.log1p(jnp.exp(x)), x),
                 lambda x: jnp.log1p(jnp.exp(x[0])) + x[1], [-1, 1000.0]),
    "clip": (lambda p: jnp.clip(jnp.log(p), -9, 9), lambda p: jnp.log(p[1]), [0, 0.5]),
    "maximum first": (lambda x: jnp.sqrt(jnp.maximum(x, 0)), lambda x: x[1] ** 0.5, [-1, 4.0]),
    "max": (lambda p: jnp.log(p).max(), lambda p: jnp.log(p[1]), [0, 0.5]),
    "indexing": (lambda x: jnp.sqrt(x)[ROWS], lambda x: jnp.sqrt(x[ROWS]), [1, -1, 4.0]),
    # The cotangent is zero at 4, but its derivative is not.
    "zero residual": (lambda x: jnp.where(x > 0, (jnp.sqrt(x) - 2) ** 2, 0),
                      lambda x: (jnp.sqrt(x[0]) - 2) ** 2, [4, -1.0]),
    "padded rows": (lambda w: jnp.where(KEEP[:, None], jnp.tanh(PADDED @ w) @ w.T, 0),
                    lambda w: jnp.tanh(PADDED[ROWS] @ w) @ w.T, data(2, 3) / 4),
    "convolution": (lambda k: jnp.convolve(PADDED[:, 0].repeat(3), k, "valid")[:2] ** 2,
                    lambda k: jnp.convolve(jnp.ones(3), k, "valid") ** 2, [0.5, -1.5]),
    "distances": (lambda p: jnp.where(jnp.eye(3), 0, jnp.linalg.norm(p[:, None] - p, axis=-1)),
                  lambda p: 2 * jnp.linalg.norm(p[UPPER[0]] - p[UPPER[1]], axis=-1), data(3, 2)),
    "attention": (lambda x: jnp.where(KEEP[:, None], attention(x, KEEP[:, None] & KEEP), 0),
                  lambda x: attention(x[ROWS], True), data(3, 2)),
    "scan": (lambda w: recurrence(w, PADDED), lambda w: recurrence(w, PADDED[ROWS]),
             data(2, 2) / 4),
    "cholesky": (lambda s: jnp.linalg.cholesky(shifted(s, MATRICES))[0],
                 lambda s: jnp.linalg.cholesky(shifted(s, MATRICES[0])), 0.5),
    "solve": (lambda s: jnp.linalg.solve(shifted(s, MATRICES), jnp.ones((2, 2, 1)))[0],
              lambda s: jnp.linalg.solve(shifted(s, MATRICES[0]), jnp.ones(2)), 9.0),
    "scatter": (lambda x: (x * x).at[jnp.arange(3)].mul(PADDED[:, 0], unique_indices=True)[ROWS],
                lambda x: (x * x * np.nan_to_num(PADDED[:, 0]))[ROWS], data(3)),
    "polyval": (lambda c: jnp.polyval(c, PADDED[:, 0])[ROWS] ** 2,
                lambda c: jnp.polyval(c, PADDED[ROWS, 0]) ** 2, data(3)),
    "fmuladd": (lambda x: lax.fmuladd(x, PADDED[:, 1], x)[ROWS] ** 2,
                lambda x: (x[ROWS] * (PADDED[ROWS, 1] + 1)) ** 2, data(3)),
    "complex": (lambda x: abs(jnp.log(x * (1 + 2j)) * (PADDED @ (x[:2] * 1j)))[ROWS],
                lambda x: abs(jnp.log(x[ROWS] * (1 + 2j)) * (PADDED[ROWS] @ (x[:2] * 1j))),
                [1, 0, 2.0]),
}


@pytest.mark.parametrize("mode", ["grad", "jacfwd"])
@pytest.mark.parametrize("case", CASES)
def test_first_derivatives(case, mode):
  assert_cured(FIRST_ORDER[mode], *CASES[case])


@pytest.mark.parametrize("mode", SECOND_ORDER)
@pytest.mark.parametrize("case", ["sinc", "zero residual", "padded rows", "scatter", "cholesky"])
def test_second_derivatives(case, mode):
  assert_cured(SECOND_ORDER[mode], *CASES[case])


@pytest.mark.parametrize("mode", FIRST_ORDER)
def test_live_nan_and_infinity_stay(mode):
  f = lambda x: jnp.where(x < 5, jnp.sqrt(x), 0).sum()
  got = strong(FIRST_ORDER[mode](f), jnp.array([-1.0, 0, 4, 9]))
  np.testing.assert_array_equal(got, [np.nan, np.inf, 0.25, 0])


@pytest.mark.parametrize("mode", FIRST_ORDER)
def test_nan_that_wins_a_maximum_stays(mode):
  f = lambda x: jnp.log(x).max(axis=1)[0]
  got = strong(FIRST_ORDER[mode](f), jnp.array([[-1.0, 2], [-1, 2]]))
  np.testing.assert_array_equal(got, [[np.nan, 0], [0, 0]])


def test_a_true_singularity_is_hidden():
  assert strong(jax.grad(lambda x: jnp.sqrt(x) ** 2), 0.0) == 0


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_values_are_unchanged(wrap):
  f = wrap(lambda x: x * jnp.log(x))
  x = jnp.zeros(())
  assert np.isnan(strong(jax.value_and_grad(f), x)[0])
  # One array is both the primal and the tangent.
  assert np.isnan(strong(jax.jvp, lambda x: lax.mul(x, jnp.inf), (x,), (x,))[0])


UNARY = [jnp.sqrt, jnp.log, jnp.exp, jnp.sin, jnp.tanh, jnp.abs, jnp.reciprocal, jax.nn.relu,
         jax.nn.softmax, jnp.cumprod, jnp.sort, lambda x: x[::-1]]
BINARY = [jnp.add, jnp.multiply, jnp.divide, jnp.maximum, jnp.power, jnp.arctan2,
          lambda x, y: jnp.where(x > 0, y, x), lambda x, y: jnp.outer(x, y) @ x]
programs = st.recursive(
    st.just(lambda x: x),
    lambda inner: st.builds(lambda op, f: lambda x: op(f(x)), st.sampled_from(UNARY), inner)
    | st.builds(lambda op, f, g: lambda x: op(f(x), g(x)), st.sampled_from(BINARY), inner, inner),
    max_leaves=5)
points = st.lists(st.sampled_from([0.0, -1.0, 0.5, 1.0, 2.0, 100.0]), min_size=3, max_size=3)


@hypothesis.settings(max_examples=40)
@hypothesis.given(programs, points, st.sampled_from([jax.grad, jax.jacfwd]))
def test_a_finite_gradient_is_unchanged(program, point, mode):
  # Operation by operation, so that both sides round alike.
  gradient, x = mode(lambda x: program(x).sum()), jnp.array(point)
  ordinary = np.asarray(gradient(x))
  finite = np.isfinite(ordinary)
  np.testing.assert_allclose(np.asarray(strong(gradient, x))[finite], ordinary[finite],
                             rtol=1e-4, atol=1e-5)
