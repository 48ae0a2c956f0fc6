"""Primitives whose derivatives the fork adds or mends: products, windows, powers and clamp."""

import functools
import math

import jax.numpy as jnp
import mpmath as mp
import numpy as np
from jax import lax

from differential.call import Call, Operand


def finite(s, *core, decades=3):
  return Operand(s.real(decades, (*s.batch, *core), edges=(0, 0, 1, -1, 2)), len(core))


def scatter_product(s):
  size, n_updates = s.choose(1, 3, 8), s.choose(1, 4, 9)
  indices = s.rng.integers(0, size + 1, n_updates)  # One is out of bounds, and dropped.
  exact = lambda x, updates: [math.prod(updates[indices == i], start=x[i]) for i in range(size)]
  return Call(lambda x, updates: x.at[..., indices].multiply(updates),
              [finite(s, size, decades=2), finite(s, n_updates, decades=2)], exact,
              result_core=(size,), note=f"indices={indices.tolist()}")


def scatter_function(s):
  size = s.choose(1, 3, 8)
  indices = s.rng.integers(0, size + 1, s.choose(1, 4, 9))
  repeated = lambda x, count: functools.reduce(lambda x, _: mp.atan(x), range(count), x)
  exact = lambda x: [repeated(x[i], np.sum(indices == i)) for i in range(size)]
  return Call(lambda x: x.at[..., indices].apply(jnp.arctan), [finite(s, size)], exact,
              result_core=(size,), note=f"indices={indices.tolist()}")


def window_product(s):
  window, stride, count = s.choose(1, 2, 5), s.choose(1, 2), s.choose(1, 4)

  def function(x):
    ones = (1,) * (x.ndim - 1)
    return lax.reduce_window(x, np.ones((), x.dtype), lax.mul, (*ones, window), (*ones, stride))

  exact = lambda x: [math.prod(x[i * stride:][:window]) for i in range(count)]
  return Call(function, [finite(s, window + stride * (count - 1), decades=2)], exact,
              result_core=(count,), note=f"{window=}, {stride=}")


def whole_power(s):
  n = Operand(s.rng.integers(s.choose(0, -3), 6, s.shape()).astype(float), 0, True, np.int32)
  return Call(lambda x, n: lax.pow(*jnp.broadcast_arrays(x, n)), [finite(s), n],
              lambda x, n: x ** int(n), domain=lambda x, n: x != 0 or n >= 0)


def vander(s):
  columns, increasing = s.choose(1, 2, 5), s.chance(.5)
  function = lambda x: jnp.vander(x.ravel(), columns, increasing).reshape(*x.shape, columns)
  exact = lambda x: [x ** n for n in range(columns)][::1 if increasing else -1]
  return Call(function, [finite(s)], exact, result_core=(columns,), note=f"{increasing=}")


def clamp(s):
  """No operand meets a bound, where the slope is 0 by convention."""
  draw = lambda low, high: Operand(s.rounded(s.rng.uniform(low, high, s.batch)))
  function = lambda *args: jnp.vectorize(
      lambda low, x, high: lax.clamp(low, x[None], high)[0])(*args)
  return Call(function, [draw(-2, -1), draw(-3, 3), draw(1, 2)],
              lambda low, x, high: min(max(x, low), high))


def zeta(s):
  exponent = Operand(s.rounded(s.rng.uniform(1.5, 9, s.shape())))
  offset = Operand(s.rounded(s.rng.uniform(.5, 9, s.shape())))
  return Call(lambda *args: lax.zeta(*jnp.broadcast_arrays(*args)), [exponent, offset], mp.zeta,
              domain=lambda exponent, offset: exponent > 1 and offset > 0)


SUBJECTS = {
    "at.multiply": scatter_product,
    "at.apply": scatter_function,
    "lax.reduce_window": window_product,
    "lax.pow[integer]": whole_power,
    "jnp.vander": vander,
    "lax.clamp": clamp,
    "lax.zeta": zeta,
}
