"""The transpose of a sort by fixed keys."""

import jax
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

from helpers import assert_close, mesh

KEYS = np.float32([[2, 0, 2, 1], [3, 3, -1, 0]])  # With ties.
WEIGHTS = np.arange(8, dtype=np.float32).reshape(2, 4)


def pulled_back(keys, weights):
  return jax.linear_transpose(lambda x: lax.sort_key_val(keys, x)[1], weights)(weights)[0]


def test_transpose_undoes_the_permutation():
  want = np.empty_like(WEIGHTS)
  np.put_along_axis(want, KEYS.argsort(kind="stable"), WEIGHTS, 1)
  assert_close(pulled_back(KEYS, WEIGHTS), want)
  by_rows = jax.shard_map(pulled_back, mesh=mesh(i=2), in_specs=P("i"), out_specs=P("i"))
  assert_close(jax.jit(by_rows)(KEYS, WEIGHTS), want)


def test_keys_are_refused():
  with pytest.raises(NotImplementedError, match="not linear in its keys"):
    jax.linear_transpose(lax.sort, KEYS)(WEIGHTS)
