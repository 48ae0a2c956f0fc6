"""Exported programs and pickles pass both ways between stock and the fork."""

import functools
import pickle

import cloudpickle
import jax
import pytest
from jax import P
from jax.experimental import checkify

from drop_in import pickles
from drop_in.artefacts import ARTEFACTS, X, on_two_devices, running_sum
from helpers import assert_close


def check(got, name):
  def compare(got, want):
    if isinstance(want, str):
      assert got == want
    else:
      assert_close(got, want, rtol=1e-4)

  jax.tree.map(compare, got, ARTEFACTS[name].expected)


@pytest.mark.parametrize("name", ARTEFACTS)
def test_stock_reads_the_forks(sides, name):
  stock, _ = sides
  check(stock.read[name], name)


@pytest.mark.parametrize("name", [name for name in ARTEFACTS if not ARTEFACTS[name].needs_fork])
def test_fork_reads_stocks(sides, name):
  stock, _ = sides
  check(ARTEFACTS[name].read(stock.written[name]), name)


def test_every_public_function_of_the_forks_loads_on_stock(sides):
  stock, fork = sides
  assert stock.pickles.keys() <= fork.pickles.keys()
  assert {name: error for name, error in stock.unreadable.items() if name in stock.pickles} == {}


def test_every_public_function_of_stocks_loads_on_the_fork(sides):
  stock, _ = sides
  # A worker that imported all of jax.experimental would not be like the others.
  blobs = {name: blob for name, blob in stock.pickles.items() if ".experimental." not in name}
  assert blobs
  assert pickles.unreadable(blobs) == {}


def test_only_jaxs_own_jitted_functions_are_pickled_by_name():
  assert pickle.loads(pickle.dumps(jax.nn.log_softmax)) is jax.nn.log_softmax
  own = jax.jit(functools.wraps(jax.nn.log_softmax)(lambda x: -x))
  assert_close(pickle.loads(cloudpickle.dumps(own))(X), -X)


def test_fixes_survive_a_round_trip():
  f = jax.shard_map(running_sum, in_specs=P("i"), out_specs=P("i"))
  assert_close(on_two_devices(pickle.loads(cloudpickle.dumps(f))),
               X.reshape(2, 2).cumsum(1).ravel())
  f = checkify.checkify(lambda i: jax.numpy.ones(2).at[i].get(mode="clip"), checkify.index_checks)
  assert pickle.loads(cloudpickle.dumps(f))(5)[0].get() is None


def test_checked_object_in_a_cycle():
  class Model:
    def __init__(self):
      self.settings, self.checked = {"factor": 2.}, checkify.checkify(self)

    def __getattr__(self, name):
      if name == "__setstate__" or name not in self.settings:
        raise AttributeError(name)
      return self.settings[name]

    def __call__(self, x):
      return self.factor * x

  assert pickle.loads(cloudpickle.dumps(Model())).checked(3.)[1] == 6


def test_shard_map_wraps_its_body():
  assert jax.shard_map(running_sum, in_specs=P("i"), out_specs=P("i")).__wrapped__ is running_sum
