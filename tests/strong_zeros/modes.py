"""Ways to differentiate a scalar function."""

import jax
import jax.numpy as jnp
import numpy as np


def linearized(f):
  def gradient(x):
    basis = jnp.eye(x.size, dtype=x.dtype).reshape(x.size, *x.shape)
    return jax.vmap(jax.linearize(f, x)[1])(basis).reshape(x.shape)
  return gradient


FIRST_ORDER = {"grad": jax.grad, "jacfwd": jax.jacfwd, "linearize": linearized}
SECOND_ORDER = {"hessian": jax.hessian, "revrev": lambda f: jax.jacrev(jax.grad(f))}


def strong(f, *args):
  with jax.strong_zeros(True):
    return f(*args)


def assert_cured(mode, naive, twin, x):
  """`naive` has, with the flag, the derivative that `twin` has without it."""
  x = jnp.asarray(x)
  want = jax.jit(mode(lambda x: jnp.sum(twin(x))))(x)
  assert np.isfinite(want).all()
  np.testing.assert_allclose(strong(jax.jit(mode(lambda x: jnp.sum(naive(x)))), x), want,
                             rtol=2e-4, atol=1e-5)
