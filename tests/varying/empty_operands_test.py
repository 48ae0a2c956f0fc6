"""A shard_map whose operands are all empty, and whose result is not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.experimental import io_callback
from jax.scipy import stats

from helpers import mesh


def slope(f):
  losses = jax.shard_map(f, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P("i"))
  return jax.jit(jax.grad(lambda w, x: losses(w, x).sum() + 3 * w))(1., jnp.ones(0))


def test_gradient_of_an_empty_batch():
  assert slope(lambda w, x: jnp.sin(w * x)) == 3


def test_rule_that_saves_no_scalar_where_stocks_does():
  assert slope(lambda w, x: stats.gamma.logpdf(x, w)) == 3


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
@pytest.mark.parametrize("options", [{}, dict(check_vma=False), dict(axis_names={"i"})], ids=str)
def test_body_keeps_its_axes_constants_and_types(kind, options):
  def body(x, keys, counts):
    total = (x * jax.vmap(jax.random.normal)(keys)).sum() + counts.sum()
    return total + lax.axis_index("i") + np.float32([10, 20])

  with jax.set_mesh(jax.make_mesh((2, 2), ("i", "j"), (kind,) * 2, devices=jax.devices("cpu")[:4])):
    args = jnp.ones(0), jax.random.split(jax.random.key(0), 0), jnp.ones((3, 0), int)
    specs = P("i"), P("i"), P()
    f = jax.shard_map(body, in_specs=specs, out_specs=P("i"), **options)
    np.testing.assert_array_equal(jax.jit(f)(*jax.device_put(args, specs)), [10, 20, 11, 21])


def test_ordered_callback_runs():
  def body(x, y):
    io_callback(lambda: calls.append(0), None, ordered=True)
    return (x @ y)[None] + 1

  calls = []
  f = jax.shard_map(body, mesh=mesh(i=2), in_specs=P("i"), out_specs=P("i"))
  np.testing.assert_array_equal(jax.jit(f)(jnp.ones(0), jnp.ones(0)), [1, 1])
  jax.effects_barrier()
  assert calls


def test_export_with_a_symbolic_shape():
  with jax.set_mesh(mesh(i=2)):
    f = jax.shard_map(lambda x, y: x.sum() + y.sum() + 1, in_specs=P(), out_specs=P())
    x = jax.device_put(jnp.ones((3, 0)), P())
    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 0"), x.dtype, sharding=x.sharding)
    assert jax.export.export(jax.jit(f))(like, like).call(x, x) == 1
