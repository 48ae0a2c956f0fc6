"""Loops whose elements take different numbers of steps, under both orders of vmap and grad."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

from helpers import assert_close, mesh, report

# The elements that take no step are singular in the state, in the parameter, or in both.
X, A, N = np.float32([0, 4, -1, 9, 2]), np.float32([0, 2, -1, 3, -5]), np.int32([0, 1, 0, 3, 0])


def body(y, a, w):
  return jnp.sqrt(y) * jnp.log(a) * w


def looped(x, a, w, n):
  return lax.fori_loop(0 * n, n, lambda i, y: body(y, a, w), x)


def slopes(x, a, w, n):
  def unrolled(y, a, w):
    for _ in range(n):
      y = body(y, a, w)
    return y
  return jax.grad(unrolled, (0, 1, 2))(x, a, w)


def expected(x=X, a=A, n=N):
  return np.vectorize(slopes, otypes=[np.float32] * 3)(x, a, np.float32(1.5), n)


def summed(f):
  return jax.grad(lambda *args: f(*args).sum(), (0, 1, 2))


BATCHED = jax.vmap(looped, (0, 0, None, 0))
ORDERS = {"grad of vmap": summed(BATCHED), "grad of jit of vmap": summed(jax.jit(BATCHED)),
          "grad of checkpoint of vmap": summed(jax.checkpoint(BATCHED)),
          "grad of a loop of vmap": summed(lambda x, *rest: lax.fori_loop(
              0, jnp.int32(1), lambda i, y: BATCHED(y, *rest), x)),
          "vmap of grad": jax.vmap(jax.grad(looped, (0, 1, 2)), (0, 0, None, 0))}


@pytest.mark.parametrize("order", ORDERS)
def test_idle_element_with_a_singular_parameter(order):
  x, a, w = jax.jit(ORDERS[order])(X, A, 1.5, N)
  want = expected()
  assert_close((x, a, w.sum()), (*want[:2], want[2].sum()))


def test_no_nan_is_made_on_the_way():
  assert report(ORDERS["vmap of grad"], X, A, 1.5, N) is None


def test_no_element_takes_a_step():
  assert_close(summed(BATCHED)(X, A, 1.5, 0 * N), (np.ones(5), np.zeros(5), 0.))


def test_an_empty_batch():
  assert_close(summed(BATCHED)(X[:0], A[:0], 1.5, N[:0]), (X[:0], A[:0], 0.))


def test_two_batch_axes_that_are_not_the_first():
  x, a, n = (np.stack([v, v[::-1]]) for v in (X, A, N))
  got = summed(jax.vmap(BATCHED, (1, 1, None, 1)))(x, a, 1.5, n)
  want = expected(x, a, n)
  assert_close(got, (*want[:2], want[2].sum()))


def test_a_sharded_batch():
  with jax.set_mesh(mesh(explicit=True, i=2)):
    x, a, n = jax.device_put((X[:4], A[:4], N[:4]), P("i"))
    w = jax.device_put(np.float32(1.5), P())
    got = [jax.jit(ORDERS[order])(x, a, w, n)[1] for order in ("grad of vmap", "vmap of grad")]
  assert_close(got, [expected()[1][:4]] * 2)


def test_a_nan_of_an_active_element_stays():
  x, _, w = summed(BATCHED)(X, A, 1.5, N + np.int32([0, 0, 1, 0, 0]))
  assert np.isnan(x).tolist() == [False, False, True, False, False] and np.isnan(w)


def test_second_order_of_an_idle_element():
  f = lambda x: lax.while_loop(lambda y: y > 2, jnp.sqrt, x)
  got = jax.jit(jax.vmap(jax.grad(jax.grad(f))))(np.float32([0, -1, 16]))
  assert_close(got, np.float32([0, 0, -3 / 16 * 16 ** -1.75]))


@pytest.mark.parametrize("order", [
    lambda f: jax.grad(lambda x: jax.vmap(f, axis_name="i")(x).sum()),
    lambda f: jax.grad(jax.checkpoint(lambda x: jax.vmap(f, axis_name="i")(x).sum())),
    lambda f: jax.vmap(jax.grad(f), axis_name="i")])
def test_active_elements_read_idle_ones_through_a_collective(order):
  def padded(test, body, y):
    return lax.scan(lambda y, _: (jnp.where(test(y), body(y), y), None), y, length=8)[0]

  def slope(loop):
    f = lambda x: loop(lambda y: y < 20, lambda y: y + lax.psum(y * x, "i") / 300, x)
    return jax.jit(order(f))(np.float32([2, 11, 30]))

  assert_close(slope(lax.while_loop), slope(padded), rtol=1e-4)


@pytest.mark.parametrize("order", [
    lambda f: jax.grad(lambda x: jax.vmap(f, axis_name="i")(x).sum()),
    lambda f: jax.vmap(jax.grad(f), axis_name="i")])
def test_a_test_that_can_restart_an_element_is_refused(order):
  f = lambda x: lax.while_loop(lambda y: y < lax.pmean(y, "i") - 1, lambda y: 1.1 * y, x)
  with pytest.raises(ValueError, match="may start again"):
    jax.eval_shape(order(f), A)
