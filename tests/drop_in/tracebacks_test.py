"""A wrapper of ours must not show in a traceback that stock keeps clean."""

import functools
import importlib
import inspect
import pathlib
import traceback

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax._src import config, traceback_util

import manifest


def layers(place):
  """The Python functions that a call of an upstream definition passes, outermost first."""
  module = importlib.import_module(place.file.removesuffix(".py").replace("/", "."))
  f = functools.reduce(getattr, place.name.split("."), module)
  while f is not None:
    if inspect.isfunction(f):
      yield f.__code__
    f = getattr(f, "__wrapped__", None)


def test_no_wrapper_stands_outside_the_filter():
  boundary = traceback_util.api_boundary(print).__code__
  wrapped = {edit.target: list(layers(edit.target)) for edit in manifest.load(base=jax.__version__)
             if edit.kind == "wrap"}
  filtered = {place: codes for place, codes in wrapped.items() if boundary in codes}
  assert filtered
  assert [place for place, codes in filtered.items() if codes[0] is not boundary] == []
  assert [code for codes in filtered.values() for code in codes
          if traceback_util.include_filename(code.co_filename)] == []


def fail(*_):
  raise ArithmeticError


def nan_in_a_cached_call():
  f = jax.jit(lambda x: x / x)
  with jax.debug_nans(True):
    f(1.)
    f(0.)


FAILURES = {
    "scan": lambda: lax.scan(fail, 0., length=1),
    "while_loop": lambda: lax.while_loop(fail, fail, 0.),
    "cond": lambda: lax.cond(True, fail, fail),
    "switch": lambda: lax.switch(0, [fail, fail]),
    "custom_root": lambda: lax.custom_root(fail, 0., fail, fail),
    "custom_linear_solve": lambda: lax.custom_linear_solve(fail, 0., fail),
    "linear_transpose": lambda: jax.linear_transpose(fail, 0.),
    "jvp": lambda: jax.jvp(fail, (0.,), (0.,)),
    "grad": lambda: jax.grad(jax.vmap(fail))(jnp.zeros(1)),
    "debug_nans": nan_in_a_cached_call,
}


@pytest.mark.parametrize("name", FAILURES)
def test_traceback_holds_only_the_users_frames(name):
  with (config.traceback_filtering("quiet_remove_frames"),
        pytest.raises(ArithmeticError) as caught):
    FAILURES[name]()
  files = {pathlib.Path(frame.filename) for frame in traceback.extract_tb(caught.tb)}
  assert files == {pathlib.Path(__file__)}
