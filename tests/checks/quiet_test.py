"""Lanes that vmap runs only for show raise no alarm, and the others still do."""

import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, vmap
from jax.experimental import checkify

from helpers import assert_close, report

TABLE = jnp.arange(4.)


def root_or_negate(x):
  return lax.cond(x > -2, jnp.sqrt, jnp.negative, x)


def test_idle_lanes_of_a_branch():
  assert report(vmap(root_or_negate), np.float32([1, -3])) is None
  assert "sqrt" in report(vmap(root_or_negate), np.float32([1, -1]))


def test_branch_that_no_lane_takes():
  assert report(vmap(root_or_negate), np.float32([-4, -3])) is None


def test_function_that_was_traced_before_is_quiet_too():
  f = jax.jit(vmap(root_or_negate))
  f(x := np.float32([1, -3]))
  assert report(f, x) is None


def test_branch_may_return_a_key():
  advance = vmap(lambda key, x: lax.cond(x > 0, jax.random.fold_in, lambda key, _: key, key, x))
  args = jax.random.split(jax.random.key(0)), np.int32([0, 1])
  error, got = checkify.checkify(advance, checkify.all_checks)(*args)
  assert error.get() is None
  assert (got == advance(*args)).all()


def test_gradient_in_a_shared_operand():
  lane = lambda w, x: lax.cond(x > 0, lambda: jnp.sqrt(w * x), lambda: w * x)
  f = jax.grad(lambda w, x: vmap(lane, (None, 0))(w, x).sum(), (0, 1))
  error, got = checkify.checkify(f, checkify.all_checks)(4., np.float32([1, -3]))
  assert error.get() is None
  assert_close(got, (.25 - 3, np.float32([1, 4])))


def sum_up_to(start, stop):
  step = lambda state: (state[0] + 1, state[1] + TABLE[state[0]])
  return lax.while_loop(lambda state: state[0] < stop, step, (start, 0.))[1]


def test_finished_lanes_of_a_loop():
  f = jax.jit(checkify.checkify(vmap(sum_up_to), checkify.all_checks))
  error, got = f(np.int32([0, 3, 9]), np.int32([4, 4, 2]))
  assert error.get() is None
  assert_close(got, np.float32([6, 3, 0]))
  assert "index 4 " in f(np.int32([0, 3, 9]), np.int32([4, 5, 2]))[0].get()


def count_down(step):
  return lambda n, *rest: lax.while_loop(
      lambda s: s[0] > 0, lambda s: (s[0] - 1, s[1] + step(s[0], *rest)), (n, 0.))[1]


@pytest.mark.parametrize("place", [
    count_down, lambda f: lambda n, *rest: lax.cond(n > 0, f, lambda *_: 0., n, *rest)])
@pytest.mark.parametrize("f", [
    lambda n, key: 1. * lax.psum(n, "lanes"),
    lambda n, key: jax.random.uniform(jax.random.fold_in(key, n)),
])
def test_lanes_that_interact_keep_their_values(place, f):
  args = np.int32([0, 2, 1]), jax.random.split(jax.random.key(0, impl="rbg"), 3)
  batched = vmap(place(f), axis_name="lanes")
  assert_close(checkify.checkify(batched, checkify.all_checks)(*args)[1], batched(*args))


def test_loop_batched_beforehand_says_what_to_do():
  args = np.int32([0, 3]), np.int32([4, 4])
  f = jax.extend.core.jaxpr_as_fun(jax.make_jaxpr(vmap(sum_up_to))(*args))
  with pytest.raises(ValueError, match="traced before checkify was entered"):
    report(f, *args)


@pytest.mark.parametrize("f", [
    lambda x: jnp.nanmax(jnp.pad(x, 1, constant_values=np.nan)),
    lambda x: jnp.nansum(jnp.full(3, np.nan).at[1].set(x[0]).astype(jnp.bfloat16)),
])
def test_moving_a_nan_is_no_error(f):
  assert report(f, jnp.ones(2), errors=checkify.strict_checks) is None
