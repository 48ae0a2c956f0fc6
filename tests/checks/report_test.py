"""The report is of the first failure, with its payload and the user's line."""

import inspect
import traceback

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, vmap
from jax.experimental import checkify

from checks.places import cond, custom_vjp, nest, scan, shard_map, while_loop
from helpers import report

TABLE = jnp.arange(4.)


def lookup_then_log(x, i):
  return TABLE[i] + jnp.log(x)


def as_while(x, i):
  step = lambda s: (s[0] + 1, s[1] + lookup_then_log(x[s[0]], i[s[0]]))
  return lax.while_loop(lambda s: s[0] < 2, step, (0, 0.))


def test_earlier_step_wins():
  for loop in (lambda *args: lax.map(lambda pair: lookup_then_log(*pair), args), as_while):
    assert "nan" in report(loop, np.float32([-1, 1]), np.int32([0, 9]))
    assert "index 9 " in report(loop, np.float32([1, -1]), np.int32([9, 8]))


def test_body_comes_before_the_next_test():
  f = lambda x: lax.while_loop(lambda s: TABLE[s[0]] < 3, lambda s: (s[0] + 9, jnp.log(x)), (0, 0.))
  assert "nan" in report(f, -1.)


def test_each_branch_has_its_own_report():
  f = lambda n, x: lax.switch(n, [jnp.log, jnp.sqrt, jnp.arccosh], x)
  assert [report(f, n, -1.).split()[-1] for n in range(3)] == ["log.", "sqrt.", "acosh."]


def positive(x):
  checkify.check(x > 0, "not positive: {}", x)
  return x


def test_lowest_lane_is_reported():
  assert "not positive: -2" in report(vmap(positive), np.float32([1, -2, -3]))


def test_errors_stacked_twice_can_be_thrown():
  errors, _ = vmap(vmap(checkify.checkify(positive)))(np.float32([[1, 2], [-3, -4]]))
  assert errors.get().startswith("at mapped index 1, 0: not positive: -3")
  with pytest.raises(checkify.JaxRuntimeError, match="not positive: -3"):
    errors.throw()


def test_outer_vmap_reports_each_lane_its_own_error():
  f = jax.jit(vmap(checkify.checkify(lookup_then_log, checkify.all_checks)))
  lines = f(np.float32([-1, 1, 1]), np.int32([0, 0, 5]))[0].get().splitlines()
  assert [line[:22] for line in lines] == ["at mapped index 0: nan", "at mapped index 2: out"]


def test_payload_may_be_a_key_or_not_finite():
  def f(key, x):
    checkify.check(x > 0, "{} {}", x, key)
  keys = jax.random.split(jax.random.key(0))
  assert report(vmap(scan(lambda x: (f(keys[0], x), x)[1])), np.float32([1, -np.inf]),
                errors=checkify.user_checks).startswith("-inf ")


def user_lines(error):
  """The lines of this file in the traceback that the user sees, innermost last."""
  with pytest.raises(checkify.JaxRuntimeError) as raised:
    error.throw()
  return [frame.lineno for frame in traceback.extract_tb(raised.value.__cause__.__traceback__)
          if frame.filename == __file__]


def line_of(f, text):
  lines, first = inspect.getsourcelines(f)
  return first + next(i for i, line in enumerate(lines) if text in line)


def two_solves(a):
  first = jnp.linalg.cholesky(a)
  return first + jnp.linalg.cholesky(-a)


def test_library_error_names_the_callers_line():
  f = jax.jit(checkify.checkify(two_solves, checkify.all_checks))
  assert user_lines(f(-jnp.eye(2))[0])[-1] == line_of(two_solves, "first =")
  assert user_lines(f(jnp.eye(2))[0])[-1] == line_of(two_solves, "return")


def faulty(x):
  y = x + 1
  return jnp.nanstd(y * np.inf) * x


@pytest.mark.parametrize("place", [
    nest(shard_map, scan), nest(vmap, while_loop), nest(vmap, cond), custom_vjp])
def test_line_is_found_through(place):
  error, _ = jax.jit(checkify.checkify(place(faulty), checkify.all_checks))(jnp.ones(2))
  assert user_lines(error)[-1] == line_of(faulty, "return")
