"""Which keywords are options, and that calls valid on stock keep their meaning."""

import functools

import jax
import numpy as np
import pytest
from jax import vmap

from callbacks.host import floats, matvec, recording
from helpers import assert_close, data


@pytest.mark.parametrize("method, seen", [
    ("sequential", [[(3, 4), (4,)]] * 2),
    ("sequential_unrolled", [[(3, 4), (4,)]] * 2),
    ("expand_dims", [[(2, 3, 4), (1, 4)]]),
    ("broadcast_all", [[(2, 3, 4), (2, 4)]]),
    ("legacy_vectorized", [[(2, 3, 4), (4,)]]),
])
def test_vmap_methods_are_unchanged(method, seen):
  f, calls = recording(matvec, floats(3), vmap_method=method)
  a, x = data(2, 3, 4), data(4)
  assert_close(vmap(f, (0, None))(a, x), a @ x)
  assert calls == seen


def test_vmap_still_needs_a_choice():
  with pytest.raises(NotImplementedError, match="vmap_method"):
    vmap(recording(np.sin, floats())[0])(data(3))


def test_vectorized_false_is_sequential():
  f, calls = recording(np.sin, floats(), vectorized=False)
  assert_close(vmap(f)(data(3)), np.sin(data(3)))
  assert calls == [[()]] * 3


def _named(x, vectorized):
  return np.float32(x + 10 * vectorized)


def _catch_all(x, **kwargs):
  return np.float32(x + 10 * sum(kwargs.values()))


@pytest.mark.parametrize("host, keywords", [
    (_named, dict(vectorized=True)),
    (functools.wraps(_named)(lambda *a, **k: _named(*a, **k)), dict(vectorized=True)),
    (functools.wraps(np.sin)(lambda x, vectorized: _named(x, vectorized)),
     dict(vectorized=True)),
    (_catch_all, dict(vectorized=True, vmap_method="sequential")),
    (_catch_all, dict(vectorized=np.True_)),
    (_catch_all, dict(signature=1)),
])
def test_keywords_meant_for_the_callback_reach_it(host, keywords):
  assert jax.pure_callback(host, floats(), 2., **keywords) == 12


@pytest.mark.parametrize("options", [
    dict(vectorized=True, vmap_method="sequential"),
    dict(signature="()->()", vmap_method="sequential"),
    dict(signature="()->()", vectorized=False),
])
def test_conflicting_options_are_named(options):
  with pytest.raises(ValueError, match="Keep one") as error:
    jax.pure_callback(np.sin, floats(), 1., **options)
  assert all(name in str(error.value) for name in options)


def test_64_bit_results_are_still_refused():
  with pytest.raises(ValueError, match="64-bit"):
    jax.pure_callback(np.sin, jax.ShapeDtypeStruct((), np.float64), 1., vectorized=True)


@pytest.mark.parametrize("host, name, value", [
    (np.sin, "vectorized", 1),
    (np.sin, "vectorized", None),
    (lambda x: x, "vectorized", "false"),
    (_catch_all, "vectorized", "false"),
    (np.sin, "signature", ["()", "()"]),
    (lambda x: x, "signature", True),
])
def test_value_that_is_neither_option_nor_operand_is_refused(host, name, value):
  with pytest.raises(TypeError, match=f"{name} must be"):
    jax.eval_shape(lambda: jax.pure_callback(host, floats(), 1., **{name: value}))


def test_numpy_bool_is_an_option_if_the_callback_cannot_take_it():
  f = lambda x: jax.pure_callback(np.sin, floats(), x, vectorized=np.True_)
  assert_close(vmap(f)(data(3)), np.sin(data(3)))
