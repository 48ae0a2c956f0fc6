"""What eval_shape gives in a body, and how it compares."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import pytest
from jax import P

from helpers import mesh


def in_a_body(check, on=None, **options):
  def body(x, w):
    check(x, w)
  jax.eval_shape(jax.shard_map(body, mesh=on or mesh(i=2), in_specs=(P("i"), P()), out_specs=None,
                               **options), jnp.ones(4), jnp.ones(2))


def struct(x):
  return jax.eval_shape(lambda: x)


@pytest.mark.parametrize("check_vma", [True, False])
def test_structs_of_one_shape_are_equal(check_vma):
  def check(x, w):
    assert struct(x) == struct(w) == jax.ShapeDtypeStruct((2,), jnp.float32)
    assert struct(x) != struct(x[:1])
    assert struct(x) != struct(x.astype(jnp.int32))
    assert struct(x[0]) != struct(1.)  # One is weakly typed.
  in_a_body(check, check_vma=check_vma)


def test_scalar_is_sharded_like_an_array():
  def check(x, w):
    assert struct(jnp.array(1.)).sharding == struct(x[0]).sharding
  in_a_body(check)


def test_struct_keeps_its_type():
  def check(x, w):
    assert jax.typeof(jnp.zeros_like(struct(x))).mat.varying == {"i"}
    assert jax.typeof(jnp.zeros_like(struct(w))).mat.varying == set()
  in_a_body(check)


def test_varying_struct_can_be_traced_beside_an_automatic_axis():
  def check(x, w):
    assert jax.eval_shape(jnp.sin, struct(x)).manual_axis_type.varying == {"i"}
  in_a_body(check, mesh(i=2, j=2), axis_names={"i"})


@dataclasses.dataclass(frozen=True)
class Box:
  struct: jax.ShapeDtypeStruct = dataclasses.field(metadata=dict(static=True))

jax.tree_util.register_dataclass(Box)


@pytest.mark.parametrize("zeros", [
    jax.jit(jnp.zeros_like, static_argnums=0),
    functools.cache(jnp.zeros_like),
    lambda s, f=jax.jit(lambda box: jnp.zeros_like(box.struct)): f(Box(s)),  # noqa: B008
], ids=["static argument", "dictionary", "pytree"])
def test_caches_tell_the_types_apart(zeros):
  def check(x, w):
    assert [jax.typeof(zeros(struct(y))).mat.varying for y in (x, w)] == [{"i"}, set()]
  in_a_body(check)


def test_comparison_outside_is_strict():
  seen = []
  in_a_body(lambda x, w: seen.extend([struct(x), struct(w)]))
  assert seen[0] != seen[1] != jax.ShapeDtypeStruct((2,), jnp.float32)
