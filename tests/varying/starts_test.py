"""A loop that takes each device's own gradient, from a start that all devices share."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from helpers import data
from varying.oracle import Varying, agrees, arrays, sharded

X, W = Varying([.5, 1.], [2., 3.]), data(2)


def integrate(loop, x, start, cast=lambda carry: carry):
  force = jax.grad(lambda y: jnp.cosh(y - x).sum())

  def step(carry):
    y = carry[0] - .1 * carry[1] + .01 * x
    return y, force(y)
  return loop(step, cast((start, force(start))), x)[0]


def fixed(step, carry, _):
  return lax.scan(lambda carry, _: (step(carry), None), carry, length=3)[0]


def jitted(step, carry, x):
  return jax.jit(lambda carry: fixed(step, carry, x))(carry)


def own_length(step, carry, x):
  return lax.while_loop(lambda c: c[0] < x[1], lambda c: (c[0] + 1, step(c[1])), (0, carry))[1]


def lower(f):
  jax.jit(sharded(f, [X, W])).lower(*arrays([X, W]))


def test_integrator_from_a_shared_start_warns():
  for loop in fixed, jitted, own_length:
    with pytest.warns(UserWarning, match=r"(?s)starts_test.py:\d+.*summed over 'i'.*pcast"):
      lower(lambda x, w, loop=loop: integrate(loop, x, w))


def test_start_that_is_cast_is_right():
  agrees(lambda x, w: integrate(fixed, x, lax.pcast(w, "i", to="varying")
                                if jax.typeof(x).mat.varying else w), X, W, order=2)


@pytest.mark.filterwarnings("error")
def test_sum_that_is_meant_needs_no_warning():
  lower(lambda x, w: integrate(fixed, x, w, lambda carry: lax.pcast(carry, "i", to="varying")))


@pytest.mark.filterwarnings("error")
def test_training_loop_with_a_promoted_total_needs_no_warning():
  def train(x, w):
    loss = jax.value_and_grad(lambda w: jnp.cosh(w - x).sum())

    def step(carry, _):
      value, slope = loss(carry[0])
      return (carry[0] - .1 * slope, carry[1] + value), None
    epoch = lambda w, _: lax.scan(step, (w, 0.), length=2)[0]
    return lax.scan(epoch, w, length=2)
  lower(train)
