"""linear_call, custom_vmap, indexed updates and batched branches, against the plain function."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.custom_derivatives import linear_call

from helpers import assert_close, data


def scaled(r, x):
  return linear_call(lambda r, x: jnp.sin(r) * x[::-1], lambda r, t: (jnp.sin(r) * t)[::-1], r, x)


def test_linear_call_is_differentiated_in_its_residuals():
  point = data(2), data(2, seed=1)
  second = lambda f: jax.hessian(lambda r, x: (f(r, x) ** 2).sum(), (0, 1))(*point)
  assert_close(second(scaled), second(lambda r, x: jnp.sin(r) * x[::-1]))


@pytest.mark.parametrize("axes", [(0, None), (None, 1), (1, 0)], ids=str)
def test_batched_linear_call_keeps_its_declared_transpose(axes):
  def slope(f):
    r, x = (data(2) if axis is None else data(2, 2) for axis in axes)
    return jax.grad(lambda x: jax.vmap(f, axes)(r, x).sum())(x)

  declared = lambda r, x: linear_call(lambda r, x: r * x, lambda r, t: 7 * r * t, r, x)
  assert_close(slope(declared), slope(lambda r, x: 7 * r * x))


def test_custom_vmap_keeps_its_rule_in_both_passes():
  f = jax.custom_batching.custom_vmap(jnp.sin)
  f.def_vmap(lambda size, batched, x: (jnp.exp(x), True))
  assert_close(jax.value_and_grad(f)(1.), (np.sin(1), np.cos(1)))
  assert_close(jax.vmap(jax.value_and_grad(f))(data(3)), (np.exp(data(3)),) * 2)


@pytest.mark.parametrize("place", [jax.jit, jax.checkpoint, lambda f: lambda x, n: lax.fori_loop(
    0, n, lambda i, y: f(y, n), x)])
def test_sequential_vmap_with_an_integer_to_second_order(place):
  plain = lambda x, n: jnp.sin(x) * n
  second = lambda f: jax.jit(jax.vmap(jax.grad(jax.grad(place(f)))))(data(2), np.int32([1, 2]))
  assert_close(second(jax.custom_batching.sequential_vmap(plain)), second(plain), rtol=1e-4)


def test_custom_vmap_that_is_not_differentiated_keeps_its_rule_in_a_scan():
  f = jax.custom_batching.custom_vmap(lambda a, b: (a, b))
  f.def_vmap(lambda size, batched, a, b: ((7 * a, b), tuple(batched)))
  loss = lambda x, a: lax.scan(lambda c, b: (c * sum(f(a, b)), None), x, data(2))[0]
  assert_close(jax.vmap(jax.value_and_grad(loss))(data(3), data(3))[0],
               jax.vmap(loss)(data(3), data(3)))


@pytest.mark.parametrize("indices", [[3, 1], [1, 1], [9, 0]], ids=str)
def test_indexed_set(indices):
  f = lambda x, v: x.at[jnp.array(indices)].set(v)
  x, v = data(4), data(2)
  matrices = jax.vmap(f)(np.eye(4), np.zeros((4, 2))), jax.vmap(f)(np.zeros((2, 4)), np.eye(2))
  assert_close(jax.linear_transpose(f, x, v)(x), tuple(matrix @ x for matrix in matrices))


def test_transpose_of_a_batched_cond():
  f = jax.vmap(lambda p, x: lax.cond(p, lambda: x, lambda: x / 4))
  got, = jax.linear_transpose(lambda x: f(np.array([True, False]), x), data(2))(jnp.ones(2))
  assert_close(got, np.array([1, .25]))
