"""A report gives the module's path, and indices as the user wrote them."""

import sys

import jax
import jax.numpy as jnp
import pytest

from explain.tagged import explain
from helpers import mesh, needs_nnx


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, jax.checkpoint])
def test_name_scope_in_both_passes(wrap):
  def f(x):
    for name, shift in (("first", 1.0), ("second", -1.0)):
      with jax.named_scope("model"), jax.named_scope(name):
        x = jnp.sqrt(x + shift)  # origin infinity
    return 0 * x + x * x

  assert explain("domain", wrap(f), -0.5).origin.scope == "model/second"
  report = jax.debug.explain_nan(jax.grad(wrap(f)), 0.0)
  assert report.origin.backward and "scope model/second\n" in str(report)


@needs_nnx
def test_path_of_an_nnx_module():
  nnx = pytest.importorskip("flax.nnx")

  class Block(nnx.Module):
    def __init__(self, shift):
      self.shift = shift

    def __call__(self, x):
      return jnp.sqrt(x + self.shift)  # origin

  class Model(nnx.Module):
    def __init__(self):
      self.blocks = nnx.List([Block(1.0), Block(-9.0), Block(1.0)])

    def loss(self, x):
      for block in self.blocks:
        x = block(x)
      return x

  assert explain("domain", nnx.jit(Model.loss), Model(), 1.0).origin.scope == "Model/blocks/1"
  assert "jax.debug" not in map(sys.monitoring.get_tool, range(6))


def test_element_of_a_shard():
  f = jax.shard_map(jax.vmap(lambda x: jnp.log(x)),  # origin
                    mesh=mesh(i=2), in_specs=jax.P("i"), out_specs=jax.P("i"))
  origin = explain("domain", jax.jit(f), jnp.ones((4, 3)).at[3, 2].set(-1)).origin
  assert (origin.device, origin.lanes, origin.index) == ({"i": 1}, (1,), (1, 2))


@pytest.mark.parametrize("label", [-100, 100])
def test_index_as_it_was_given(label):
  f = lambda y: jnp.take_along_axis(jnp.ones((2, 4)), y[:, None], axis=1)  # origin
  assert explain("domain", jax.jit(f), jnp.array([1, label])).origin.operands[1] == label
