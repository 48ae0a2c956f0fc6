"""Broadcasting callbacks on meshes."""

import jax
import numpy as np
import pytest
from jax import P, vmap

from callbacks.host import floats, recording
from helpers import assert_close, data, mesh

OPTIONS = [dict(vectorized=True), dict(signature="()->()")]


@pytest.mark.parametrize("stage", [jax.jit, lambda f: f])
@pytest.mark.parametrize("options", OPTIONS)
def test_gradient_through_a_result_sums_over_devices(options, stage):
  sin, _ = recording(np.sin, floats(), **options)
  slope = jax.grad(lambda w, x: (w * vmap(sin)(x)).sum())
  f = jax.shard_map(slope, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P())
  assert_close(stage(f)(data(), data(4)), np.sin(data(4)).sum())


@pytest.mark.parametrize("specs, varying", [
    ((P(), P()), set()), ((P("i"), P()), {"i"}), ((P("i"), P("j")), {"i", "j"})])
def test_result_varies_over_just_the_axes_of_its_operands(specs, varying):
  seen = []

  def body(a, b):
    y = recording(lambda a, b: a[..., :1] + b[..., :1], floats(1), vectorized=True)[0](a, b)
    seen.append(jax.typeof(y).mat.varying)

  jax.jit(jax.shard_map(body, mesh=mesh(i=2, j=2), in_specs=specs, out_specs=None))(
      data(4), data(4))
  assert seen == [varying]


def test_vmap_with_spmd_axis_name_around_shard_map():
  sin, _ = recording(np.sin, floats(2), vectorized=True)
  f = jax.shard_map(sin, mesh=mesh(i=2, j=2), in_specs=P("i"), out_specs=P("i"))
  x = data(6, 4)
  assert_close(jax.jit(vmap(f, spmd_axis_name="j"))(x), np.sin(x))


def test_vmap_over_an_explicitly_sharded_axis():
  add, _ = recording(np.add, floats(2, 3), vectorized=True)
  a, b = data(4, 2, 3), data(4, 3)
  with jax.set_mesh(mesh(i=2, explicit=True)):
    got = jax.jit(vmap(add))(*jax.device_put((a, b), P("i")))
  assert_close(got, a + b[:, None])
