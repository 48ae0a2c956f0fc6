"""Exported programs and pickles pass both ways between stock and the fork."""

import pickle

import cloudpickle
import jax
import numpy as np
import pytest
from jax import P

from drop_in.artefacts import ARTEFACTS, X
from helpers import assert_close, mesh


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


def test_shard_map_can_be_sent_to_another_process():
  f = jax.shard_map(lambda x: x[::-1], in_specs=P("i"), out_specs=P("i"))
  with jax.set_mesh(mesh(i=2)):
    assert_close(pickle.loads(cloudpickle.dumps(f))(X), np.flip(X.reshape(2, 2), 1).ravel())
