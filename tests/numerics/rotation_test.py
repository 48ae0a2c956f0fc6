import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.spatial.transform
from jax.scipy.spatial.transform import Rotation

from helpers import assert_close
from numerics.leaks import without_leaks

# exp(K) = I + K + K K / 2 + ..., where K = sum(v[i] * GENERATORS[i]).
GENERATORS = np.float32([np.cross(axis, np.eye(3)).T for axis in np.eye(3)])
as_matrix = lambda v: Rotation.from_rotvec(v).as_matrix()


def test_derivatives_at_zero():
  products = np.einsum("aij,bjk->ikab", GENERATORS, GENERATORS)
  for mode in (jax.jacfwd, jax.jacrev):
    assert_close(without_leaks(mode(as_matrix), jnp.zeros(3)), np.moveaxis(GENERATORS, 0, -1))
    assert_close(jax.jit(mode(mode(as_matrix)))(jnp.zeros(3)),
                 (products + products.swapaxes(2, 3)) / 2)


@pytest.mark.parametrize("size", [0, 1e-25, 1e-3, .15, 1])
def test_round_trip_has_the_slope_of_the_identity(size):
  round_trip = lambda v: Rotation.from_rotvec(v).as_rotvec()
  v = size * np.float32([.6, -.3, .2])
  assert_close(without_leaks(jax.jacrev(round_trip), v), np.eye(3))
  assert_close(jax.jit(jax.hessian(round_trip))(v), np.zeros((3, 3, 3)), atol=1e-4)


def test_squared_magnitude_is_flat_at_zero():
  slope = jax.grad(lambda v: Rotation.from_rotvec(v).magnitude() ** 2)
  assert_close(without_leaks(slope, jnp.zeros(3)), np.zeros(3))


@pytest.mark.parametrize("degrees", [False, True])
def test_values_are_scipys(degrees):
  v = np.float32([0, 1e-4, .09, .11, .3, 2, 7])[:, None] * np.float32([.6, -.8, 0])
  ours = Rotation.from_rotvec(v, degrees)
  theirs = scipy.spatial.transform.Rotation.from_rotvec(v, degrees)
  assert_close(ours.as_quat(), theirs.as_quat())
  assert_close(Rotation(-ours.quat).as_rotvec(degrees), theirs.as_rotvec(degrees))


@pytest.mark.parametrize("quat", [[0., 0, 1, 0], np.array([0, 0, 1, 0])])
def test_magnitude_of_a_list_or_of_integers(quat):
  magnitude = Rotation(quat).magnitude()
  assert_close(magnitude, np.pi)
  assert not magnitude.weak_type


def test_concatenate():
  vectors = np.float32([[0, .5, 0], [1, 0, 0], [.1, .2, .3]])
  for parts in [[0, 1], [0], [0, slice(1, 3)], [slice(0, 1), slice(1, 3)]]:
    got, want = (kind.concatenate([kind.from_rotvec(vectors[part]) for part in parts]).as_quat()
                 for kind in (Rotation, scipy.spatial.transform.Rotation))
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, atol=1e-6)
  assert Rotation.concatenate(Rotation.identity()).single
