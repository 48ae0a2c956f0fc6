"""Errors of jax_debug_nans point to the explainer, once."""

import jax
import jax.numpy as jnp
import pytest

import helpers


def notes_of(f, *args):
  with jax.debug_nans(True), pytest.raises(FloatingPointError) as caught:
    f(*args)
  return sum("jax.debug.explain_nan" in note for note in getattr(caught.value, "__notes__", ()))


def test_first_call():
  assert notes_of(jax.jit(lambda x: jnp.log(x) + 1), -jnp.ones(7)) == 1


def test_cached_call():
  x = jnp.ones(5)
  with jax.debug_nans(True):
    jax.lax.sqrt(x)
  assert notes_of(jax.lax.sqrt, -x) == 1


def test_nan_that_only_the_compiled_gradient_has():
  f = jax.custom_vjp(lambda x: x)
  f.defvjp(lambda x: (x, x), lambda x, square: (jnp.sqrt(x * x - square),))
  x = jnp.linspace(1, 2, 20)
  pull_back = jax.vjp(jax.jit(f), x)[1]
  if not jnp.isnan(pull_back(x * x)[0]).any():
    pytest.skip("This compiler rounds the product before it subtracts.")
  assert notes_of(pull_back, x * x) == 1


def test_shard_map():
  f = jax.shard_map(jax.lax.sqrt, mesh=helpers.mesh(i=2), in_specs=jax.P("i"), out_specs=jax.P("i"))
  assert notes_of(f, -jnp.ones(2)) == 1


def test_infinity_gets_no_note():
  with jax.debug_infs(True):
    assert notes_of(jnp.log, jnp.zeros(2)) == 0
