"""A `mode=` allows any index, through every transformation. Its absence does not."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from helpers import report

TABLE = jnp.arange(4.)
OUTSIDE = np.int32([1, 9])
DERIVED = [
    lambda f: f,
    lambda f: jax.jit(jax.grad(lambda x, i: (f(x, i) ** 2).sum())),
    lambda f: lambda x, i: jax.vmap(f, (None, 0))(x, i[None]),
]


def verify(access, *modes):
  for derive in DERIVED:
    for mode in modes:
      assert report(derive(lambda x, i, mode=mode: access(x, i, mode)), TABLE, OUTSIDE) is None
    assert "index 9 " in report(derive(lambda x, i: access(x, i, None)), TABLE, OUTSIDE)


def test_get_with_a_mode():
  verify(lambda x, i, mode: x.at[i].get(mode=mode, fill_value=0), "fill")
  verify(lambda x, i, mode: x.at[i[1]].get(mode=mode), "clip")


def test_update_with_a_mode():
  verify(lambda x, i, mode: x.at[i].set(x[:2], mode=mode), "drop")


def test_take_with_a_mode():
  verify(lambda x, i, mode: jnp.take(x, i, mode=mode, fill_value=0), "fill")


def test_take_along_axis_with_a_mode():
  verify(lambda x, i, mode: jnp.take_along_axis(x, i, 0, mode), "clip")
  assert "gather" in jnp.take_along_axis.lower(TABLE, OUTSIDE, axis=0).as_text()


def test_lax_with_a_mode():
  dims = lax.ScatterDimensionNumbers((), (0,), (0,))
  verify(lambda x, i, mode: lax.scatter_add(x, i[:, None], x[:2], dims, mode=mode),
         lax.GatherScatterMode.FILL_OR_DROP)


def test_promise_is_checked():
  assert "index 9 " in report(lambda i: TABLE.at[i].get(mode="promise_in_bounds"), OUTSIDE)


def test_mode_does_not_spread_to_the_next_index():
  f = lambda i: TABLE[TABLE.at[i].get(mode="fill", fill_value=7).astype(int)]
  assert "index 7 " in report(f, OUTSIDE)


@pytest.mark.parametrize("f", [lax.gather, jnp.take])
def test_functions_can_be_pickled(f):
  assert pickle.loads(pickle.dumps(f)).__name__ == f.__name__
