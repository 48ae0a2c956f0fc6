"""An exception propagates, and carries a report if a NaN or an infinity made the function raise."""

import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify

from explain.tagged import raised


class Diverged(Exception):
  pass


def root(x):
  return jnp.sqrt(x).sum()  # origin


def with_jax(x):
  if not jnp.isfinite(root(x)):
    raise Diverged


def with_numpy(x):
  metrics = {"loss": root(x)}
  if np.isnan(metrics["loss"]):
    raise Diverged


def with_a_float(x):
  loss = root(x)
  value = float(loss)
  bad = math.isnan(value)
  if bad:
    raise Diverged


def with_an_element_in_numpy(x):
  roots = jnp.sqrt(x)  # origin
  values = np.asarray(roots)
  if np.isnan(values[-1]):
    raise Diverged


def with_assert(x):
  assert root(x) < 10


def with_a_helper(x):
  def require_finite(value):
    if not math.isfinite(value):
      raise Diverged
  require_finite(float(root(x)))


def with_numpy_testing(x):
  loss = root(x)
  np.testing.assert_allclose(loss, 1)


def after_a_loop(x):
  for _ in range(2):
    if root(x) < 10:
      return
  raise Diverged


def with_an_eager_check(x):
  checkify.check(root(x) < 10, "too large")


def with_a_thrown_check(x):
  jax.jit(checkify.checkify(with_an_eager_check))(x)[0].throw()


def with_an_error_that_is_read(x):
  error, _ = jax.jit(checkify.checkify(root, checkify.nan_checks))(x)
  if error.get():
    raise Diverged


@pytest.mark.parametrize("f", [
    with_jax, with_numpy, with_a_float, with_assert, with_a_helper, with_numpy_testing,
    after_a_loop, with_an_eager_check, with_a_thrown_check, with_an_error_that_is_read,
    with_an_element_in_numpy])
def test_nan_that_made_it_raise(f):
  report = raised(f, jnp.array([1.0, -1.0]))
  assert (report.cause, report.origin.index) == ("domain", (1,))


@pytest.mark.parametrize("name", ["explain_nan", "explain_inf"])
def test_infinity_that_made_it_raise(name):
  def f(x):
    loss = jnp.exp(x)  # origin
    if not jnp.isfinite(loss):
      raise Diverged
  assert raised(f, 100.0, name=name).cause == "overflow"


def missing_key(y):
  if jnp.isnan(y).any():
    return {}["key"]


def wrong_shape(y):
  if y.shape != (3,) or len(y) != 3:
    raise Diverged


def error_of_jax(y):
  return y @ jnp.ones(3)


def another_element(y):
  if (y > 0.5).any():
    raise Diverged


def float_of_another_element(y):
  if float(y[0]) < 2:
    raise Diverged


def another_element_in_numpy(y, i=0):
  values = np.asarray(y)
  if values[i].item() < 2 and np.isfinite(values[:-1]).all():
    raise Diverged


def nan_is_ignored(y):
  if float(np.nanmax(y)) < 2:
    raise Diverged


def later_test(y):
  if jnp.isnan(y).any():
    y = jnp.nan_to_num(y)
  if y.sum() > 0:
    raise Diverged


def below_an_infinite_bound(y):
  if y[0] < jnp.inf:
    raise Diverged


def later_check(y):
  def step(total, i):
    checkify.check(~(y[1] < 0), "negative")
    checkify.check(i < 2, "late")
    return total, None
  checkify.checkify(lambda: lax.scan(step, 0.0, jnp.arange(4)))()[0].throw()


@pytest.mark.parametrize("f", [missing_key, wrong_shape, error_of_jax, another_element,
                               float_of_another_element, another_element_in_numpy, nan_is_ignored,
                               later_test, below_an_infinite_bound, later_check])
def test_nan_that_did_not(f):
  assert raised(lambda x: f(jnp.sqrt(x)), jnp.array([1.0, -1.0])) is None


def test_check_that_failed_in_an_early_step():
  def step(total, x):
    checkify.check(jnp.isfinite(jnp.log(x)), "bad")  # origin
    return total + x, None

  f = jax.jit(checkify.checkify(lambda xs: lax.scan(step, 0.0, xs)))
  report = raised(lambda xs: f(xs)[0].throw(), jnp.ones(50).at[jnp.array([37, 40])].set(-1))
  assert report.origin.steps == (("scan", 37),)


def test_comparison_that_ended_a_loop():
  def solve(x):
    step = lambda state: (state[0] + 1, jnp.log(state[1]))  # origin
    steps, _ = lax.while_loop(lambda state: abs(state[1]) > 1e-3, step, (0, x))
    if steps < 10:
      raise Diverged
  assert raised(solve, 2.0).origin.steps == (("while_loop", 2),)


@pytest.mark.parametrize("in_loop", [False, True])
def test_error_if(in_loop, caplog):
  equinox = pytest.importorskip("equinox")

  def step(total, x):
    y = jnp.log(x)  # origin
    return total + equinox.error_if(y, ~(y < 9), "too large"), None

  f = (lambda xs: lax.scan(step, 0.0, xs)[0]) if in_loop else lambda xs: step(0.0, xs[11])[0]
  f = equinox.filter_jit(f)
  report = raised(f, jnp.ones(20).at[11].set(-1), match="too large")
  assert report.origin.steps == ((("scan", 11),) if in_loop else ()) and not caplog.records
  assert raised(f, jnp.ones(20).at[11].set(1e9), match="too large") is None


def test_exception_can_be_pickled():
  with pytest.raises(Diverged) as caught:
    jax.debug.explain_nan(with_jax, -1.0)
  assert pickle.loads(pickle.dumps(caught.value)).report.cause == "domain"
