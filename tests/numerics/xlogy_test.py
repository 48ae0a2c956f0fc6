import functools
import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from absl.testing import parameterized
from jax.scipy import special

from helpers import assert_close, data, mesh, without_making_nan

inf, nan = np.inf, np.nan


def test_xlogy_is_flat_in_y_where_x_is_zero():
  y = np.float32([0, -2, 3, inf])
  assert_close(without_making_nan(jax.grad(lambda y: special.xlogy(0., y).sum()), y), np.zeros(4))


def test_xlog1py_is_flat_in_y_where_x_is_zero():
  y = np.float32([-1, -2, 3, inf])
  assert_close(without_making_nan(jax.grad(lambda y: special.xlog1py(0., y).sum()), y), np.zeros(4))


# `zero` is the y at which the logarithm's argument vanishes.
@parameterized.named_parameters(("xlogy", "xlogy", 0.), ("xlog1py", "xlog1py", -1.))
class FlatAtZeroTest(parameterized.TestCase):

  def test_values_are_scipys(self, name, zero):
    values = [0, -1.5, 2, inf, -inf, nan], [zero, zero - 1, zero + 1, 3, inf, -inf, nan]
    x, y = np.float32(list(itertools.product(*values))).T
    assert_close(getattr(special, name)(x, y), getattr(scipy.special, name)(x, y))

  def test_no_nan_is_made_where_x_is_zero(self, name, zero):
    y = np.float32([zero, zero - 3, inf, -inf])
    assert_close(without_making_nan(getattr(special, name), 0 * y[0], y), np.zeros(4))

  def test_slope_in_x_is_the_logarithm_also_at_zero(self, name, zero):
    y = np.float32([zero, zero + .25, zero + 4])
    for mode in (jax.jacfwd, jax.grad):
      assert_close(jax.vmap(mode(getattr(special, name)), (None, 0))(0., y),
                   np.array([-inf, np.log(.25), np.log(4)]))

  def test_forward_slope_in_y_is_zero_where_x_is_zero(self, name, zero):
    slope = jax.jacfwd(getattr(special, name), 1)
    self.assertEqual(without_making_nan(slope, 0., zero), 0)

  def test_nan_y_gives_a_nan_slope(self, name, zero):
    self.assertTrue(np.isnan(jax.grad(getattr(special, name), 1)(0., nan)))

  def test_hessian(self, name, zero):
    hessian = jax.hessian(lambda v: getattr(special, name)(*v))
    for x in (0., 3.):
      assert_close(hessian(np.float32([x, zero + 2])), np.array([[0, .5], [.5, -x / 4]]))

  def test_higher_slopes_in_y_are_zero_where_x_is_zero(self, name, zero):
    f = functools.partial(getattr(special, name), 0.)
    for y in (zero, zero + 1e-30, zero - 1):
      self.assertEqual(without_making_nan(jax.grad(jax.grad(jax.grad(f))), y), 0)

  def test_integer_counts_broadcast_against_rates(self, name, zero):
    counts, y = np.array([[0], [3]]), np.float32([2, 4, 8])
    slope = jax.grad(lambda y: getattr(special, name)(x=counts, y=y).sum())(y)
    assert_close(slope, 3 / (y - zero))

  def test_complex_values(self, name, zero):
    x, y = np.complex64([0, 2, 1j]), np.complex64([zero, -3 + 1j, 2])
    assert_close(getattr(special, name)(x, y), getattr(scipy.special, name)(x, y))

  def test_gradient_of_a_replicated_argument_under_shard_map(self, name, zero):
    slope = jax.grad(lambda y, x: getattr(special, name)(x, y).sum())
    f = jax.shard_map(slope, mesh=mesh(i=4), in_specs=(jax.P(), jax.P("i")), out_specs=jax.P())
    assert_close(jax.jit(f)(2., data(8)), data(8).sum() / (2 - zero))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.float32])
def test_dtype_is_kept(dtype):
  value, slope = jax.value_and_grad(special.xlogy, 1)(2, dtype(3))
  assert value.dtype == slope.dtype == dtype


def test_python_scalars_stay_weak():
  assert special.xlogy(2., 3.).weak_type


def test_pickles_by_its_upstream_name():
  assert pickle.loads(pickle.dumps(special.xlogy)) is special.xlogy
  assert special.xlogy.__module__ == "jax._src.scipy.special"
