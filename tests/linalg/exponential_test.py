"""expm against closed forms."""

import math

import jax
import numpy as np
import pytest
from jax.scipy.linalg import expm

from helpers import assert_close, mesh


def generator(angle, unit=1.):
  return np.array([[0, -angle * unit], [angle / unit, 0]])


def rotation(angle, unit=1.):
  return np.cos(angle) * np.eye(2) + generator(np.sin(angle), unit)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.float64])
def test_rotation(dtype):
  angles = np.arange(0, 64, .25)
  with jax.enable_x64():
    got = np.asarray(expm(np.array([generator(angle) for angle in angles], dtype)))
  errors = abs(got - [rotation(angle) for angle in angles]).max((1, 2))
  assert (errors <= 8 * np.finfo(dtype).eps * (1 + angles)).all()


def test_oscillator_in_any_units():
  solution = jax.jit(lambda a, t: jax.jvp(lambda t: expm(t * a), (t,), (1.,)))
  for unit in (1e5, 1e-12):
    a = generator(1., unit)
    assert_close(solution(a, 2.), (rotation(2., unit), a @ rotation(2., unit)), rtol=3e-5, atol=0)


def test_with_jit_disabled():
  with jax.disable_jit():
    assert_close(expm(np.float32(generator(7.75))), rotation(7.75), atol=1e-5)


def test_a_triangular_chain_is_not_balanced():
  a = np.eye(10, dtype=np.float32) / 1024 + 1000 * np.eye(10, k=1, dtype=np.float32)
  assert_close(expm(a)[0, -1], np.exp(1 / 1024) * 1000. ** 9 / math.factorial(9), rtol=1e-3)


def test_the_limit_on_squarings_is_where_stock_has_it():
  a = np.array([generator(31.), generator(32.)], np.float32)  # Around 8 times the Padé range.
  accepted, refused = expm(a, max_squarings=2)
  assert_close(accepted, rotation(31.), atol=3e-5)
  assert np.isnan(refused).all()


def test_a_stack_on_an_explicit_mesh():
  with jax.set_mesh(mesh(explicit=True, i=2)):
    got = expm(jax.device_put(np.array([generator(1., 1e5), generator(2.)]), jax.P("i")))
  assert_close(got, np.array([rotation(1., 1e5), rotation(2.)]), atol=0)
