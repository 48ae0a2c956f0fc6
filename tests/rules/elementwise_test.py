"""clamp in a scalar bound, whole powers at 0, and the special functions of lax."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

from helpers import assert_close, mesh, without_making_nan


def test_clamp_in_scalar_bounds():
  x = np.float32([-3, -2, .5, 4])
  slopes = jax.grad(lambda *args: lax.clamp(*args) @ jnp.arange(1., 5), (0, 1, 2))
  want = 3., np.array([0, 0, 3, 0]), 4.
  assert_close(slopes(-1., x, 1.), want)
  with jax.set_mesh(mesh(i=2, explicit=True)):
    slope = jax.grad(lambda low, x: lax.clamp(low, x, 1.).sum())
    assert jax.jit(slope)(-1., jax.device_put(x, P("i"))) == 2


@pytest.mark.parametrize("dtype", [np.int32, pytest.param(np.uint8, marks=pytest.mark.sweep)])
def test_polynomial_at_zero(dtype):
  f = lambda x: (jnp.array([2., 3, 5, 7]) * x ** jnp.arange(4, dtype=dtype)).sum()
  for want in [3, 10, 42, 0, 0]:
    f = jax.grad(f)
    assert jax.jit(f)(0.) == want
  assert without_making_nan(jax.jit(f), 0.) == 0


def test_negative_and_extreme_exponents():
  n, x = np.int8([-128, -3, -1, 127]), np.float32([1.01, -2, 0, -1.01])
  with np.errstate(divide="ignore"):
    want = n * x.astype(float) ** (n - 1.)
  assert_close(jax.vmap(jax.grad(lax.pow))(x, n), want, rtol=1e-4)


@pytest.mark.parametrize("increasing", [False, True])
def test_vander_at_zero(increasing):
  x, order = np.float32([0, -2]), slice(None, None, 1 if increasing else -1)
  derivatives = lambda f: jax.jit(lambda x: (f(x), jax.jacrev(f)(x), jax.hessian(f)(x)))(x)
  assert_close(derivatives(lambda x: jnp.vander(x, 4, increasing)),
               derivatives(lambda x: jnp.stack([x ** 0, x, x * x, x * x * x][order], 1)))


def test_vander_of_other_operands():
  assert jnp.vander(np.arange(3)).tolist() == np.vander(np.arange(3)).tolist()
  assert jax.jacfwd(lambda x: jnp.vander(x, 0))(jnp.ones(2)).shape == (2, 0, 2)
  with pytest.raises(ValueError, match="one-dimensional"):
    jax.grad(lambda x: jnp.vander(x).sum())(jnp.ones((2, 2)))


SPECIAL = {
    "zeta": (lax.zeta, mp.zeta, (2.5, 1.5), 1),
    "betainc": (lax.betainc, lambda a, b, x: mp.betainc(a, b, 0, x, True), (2.5, 1.5, .25), 1),
    "igamma": (lax.igamma, lambda a, x: mp.gammainc(a, 0, x, True), (2.5, 1.5), 2),
}


@pytest.mark.parametrize("name", ["zeta", *(pytest.param(x, marks=pytest.mark.sweep)
                                            for x in ("betainc", "igamma"))])
def test_special_primitives(name):
  f, exact, point, order = SPECIAL[name]
  if order == 2:
    f = jax.grad(f)
  units = np.eye(len(point), dtype=int)
  want = tuple(float(mp.diff(exact, point, unit + (order - 1) * units[0])) for unit in units)
  assert_close(jax.jit(jax.grad(f, range(len(point))))(*point), want, rtol=1e-4)
