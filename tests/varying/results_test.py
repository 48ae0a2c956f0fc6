import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.experimental import io_callback

from helpers import assert_close, data, mesh
from varying.oracle import Varying, agrees, host, varying_axes


def slope_of_weight(f, x):
  """The gradient in w of w * f(x), summed over two devices."""
  slope = jax.grad(lambda w, x: (w * f(x)).sum())
  return jax.jit(jax.shard_map(slope, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P()))(1., x)


def test_gradient_through_pure_callback():
  assert_close(slope_of_weight(lambda x: host(np.sin, x), data(4)), np.sin(data(4)).sum())


def test_gradient_through_io_callback():
  f = lambda x: io_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)
  assert_close(slope_of_weight(f, data(4)), np.sin(data(4)).sum())


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="calls a kernel of jaxlib's for CPUs")
def test_gradient_through_ffi_call():
  jax.scipy.special.digamma(1.)  # Registers the kernel.
  f = lambda x: jax.ffi.ffi_call("cpu_digamma_ffi", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
  assert_close(slope_of_weight(f, data(4)), jax.scipy.special.digamma(data(4)).sum())


def test_ffi_call_may_declare_a_replicated_result():
  result = jax.ShapeDtypeStruct((), np.float32, manual_axis_type=jax.sharding.ManualAxisType())
  assert varying_axes(jax.ffi.ffi_call("all_reduce", result), (P("i"),), i=2) == ""


def test_gradient_through_ldexp():
  agrees(jnp.ldexp, data(4), Varying([0, 1, 2, 3], [3, 1, 0, 2]), order=2)
  agrees(jnp.ldexp, Varying(*data(2, 4)), 2)


def test_result_varies_over_just_the_axes_of_its_operands():
  f = lambda x, y, w: [host(np.add, w, w), host(np.add, w, x), host(np.add, x, y)]
  assert varying_axes(f, (P("i"), P("j"), P()), i=2, j=2) == ["", "i", "ij"]


def test_callback_on_a_carry_that_comes_to_vary():
  f = lambda x: lax.scan(lambda c, v: (c + v, host(np.sin, c)), jnp.float32(0), x)
  agrees(f, Varying(*data(2, 4)), order=0)
