"""Matrices, and a check of derivatives against differences of the undifferentiated function."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree


def normal(*shape, seed=0, complex=False):
  rng = np.random.default_rng([seed, *shape])
  return rng.normal(size=shape) + (1j * rng.normal(size=shape) if complex else 0)


def separated(m, n=None, **options):
  """Well conditioned, with eigenvalues and singular values near 1, 2, 3 and so on."""
  return .15 * normal(m, n or m, **options) + np.eye(m, n or m) * np.arange(1, (n or m) + 1)


def orthonormal(m, n, **options):
  return np.linalg.qr(normal(m, n, **options))[0]


def with_singular_values(m, n, values, complex=False):
  u, v = (orthonormal(size, len(values), seed=seed, complex=complex)
          for seed, size in enumerate((m, n)))
  return u * values @ v.conj().T


def with_eigenvalues(*values, complex=False):
  q = orthonormal(len(values), len(values), complex=complex)
  a = q * values @ q.conj().T
  return (a + a.conj().T) / 2


def like(tree, seed):
  return jax.tree.map(lambda x: normal(*np.shape(x), seed=seed, complex=np.iscomplexobj(x)), tree)


def flat(tree):
  return np.asarray(ravel_pytree(tree)[0])


def difference(f, args, direction, step=1e-5):
  at = lambda h: flat(f(*(x + h * d for x, d in zip(args, direction))))
  return (8 * (at(step) - at(-step)) - at(2 * step) + at(-2 * step)) / (12 * step)


def assert_near(got, want, tolerance):
  """In norm, since a small entry of a factor is only as accurate as the large ones."""
  assert np.isfinite(flat(want)).all()
  np.testing.assert_allclose(flat(got), flat(want), rtol=0, atol=tolerance * abs(flat(want)).max())


def check_both_modes(f, args, tolerance=1e-7):
  """Forward mode matches differences, reverse mode matches it, and neither changes the value."""
  args, plain = tuple(args), jax.jit(f)
  direction, weights = like(args, 1), like(plain(*args), 2)

  @jax.jit
  def both(args):
    value, pull = jax.vjp(f, *args)
    return value, jax.jvp(f, args, direction)[1], pull(weights)

  value, change, gradient = both(args)
  assert_near(value, plain(*args), 1e-12)
  assert_near(change, difference(plain, args, direction), tolerance)
  np.testing.assert_allclose((flat(gradient) @ flat(direction)).real,
                             (flat(weights) @ flat(change)).real, rtol=tolerance)


def gradient_of(f):
  def gradient(*args):
    value, pull = jax.vjp(f, *args)
    return pull(like(jax.tree.map(lambda y: np.zeros(y.shape, y.dtype), value), 3))
  return gradient
