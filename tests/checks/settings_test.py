"""Checks are added after tracing, when the function's own settings no longer hold."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify

from helpers import report

BIG = 2. ** 40

# name: (a function of a float64 and an int64 array, a good input, a bad one, part of the report)
WIDE = {
    "divide": (lambda x, n: 1 / x, BIG, 0, "division by zero"),
    "power": (lambda x, n: (x + 1) ** x, 2, -1, "division by zero"),
    "remainder": (lambda x, n: n % n, BIG, 0, "division by zero"),
    "gather": (lambda x, n: x[n], 1, 2, "index 2 is out of bounds"),
    "scatter": (lambda x, n: n.at[n].add(n), 1, 2, "index 2 is out of bounds"),
    "slice": (lambda x, n: lax.dynamic_slice(x, n[:1], (2,)), 0, 1, "index 1 is out of bounds"),
    "cast_float": (lambda x, n: (x - .5).astype("int32"), 2. ** 31, BIG, "int32 cannot hold"),
    "cast_integer": (lambda x, n: (n - 1).astype("int32"), 2. ** 31, BIG, "int32 cannot hold"),
    "floor_divide": (lambda x, n: n // -1, BIG, -2. ** 63, "integer overflow"),
    "lcm": (lambda x, n: jnp.lcm(n, 3), BIG, 2. ** 62, "integer overflow"),
}


@pytest.mark.parametrize("name", WIDE)
def test_64_bits_inside_a_32_bit_program(name):
  f, good, bad, message = WIDE[name]

  def program(x):
    with jax.enable_x64(True):
      return f(x.astype("float64"), x.astype("int64"))

  checked = jax.jit(checkify.checkify(program, checkify.strict_checks))
  assert checked(np.full(2, good, np.float32))[0].get() is None
  assert message in checked(np.full(2, bad, np.float32))[0].get()


def test_promotion_that_the_function_allows_for_itself():
  def f(a, b):
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
      return a // b, jnp.lcm(a, b)

  with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
    check = lambda n: report(f, np.int32([[n]]), np.int8([3]), errors=checkify.overflow_checks)
    assert check(4) is None
    assert check(2 ** 30) == "integer overflow in primitive: lcm."
