import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, vmap
from jax.experimental import checkify

from helpers import assert_close, data, mesh, report

ROWS = jnp.asarray(data(2, 4))
LONG = jnp.arange(300.)


def index_report(f, *args):
  return report(f, *args, errors=checkify.index_checks)


def test_batched_scatter_is_checked():
  add = vmap(lambda row, i: row.at[i].add(1))
  assert index_report(add, ROWS, np.array([0, 3])) is None
  assert "index 4 is out of bounds for axis 1 with size 4" in index_report(
      add, ROWS, np.array([0, 4]))


# name: (function of a row and an index, the last index that is in bounds)
ACCESSES = {
    **{name: (lambda row, i, name=name: getattr(row.at[i], name)(2.), 3)
       for name in ("set", "add", "subtract", "multiply", "min", "max")},
    "apply": (lambda row, i: row.at[i].apply(jnp.cos), 3),
    "gradient": (jax.grad(lambda row, i: row[i] ** 2), 3),
    "dynamic_slice": (lambda row, i: lax.dynamic_slice(row, (i,), (2,)), 2),
    "dynamic_update_slice": (lambda row, i: lax.dynamic_update_slice(row, -row[:3], (i,)), 1),
}
MAPS = {
    "none": lambda f: lambda i: f(ROWS[0], i[1]),
    "both": lambda f: lambda i: vmap(f)(ROWS, i),
    "index": lambda f: lambda i: vmap(f, (None, 0))(ROWS[0], i),
    "operand": lambda f: lambda i: vmap(f, (1, None))(ROWS.T, i[1]),
    "shard_map": lambda f: lambda i: jax.shard_map(
        lambda rows, i: f(rows[0], i[0]), mesh=mesh(d=2), in_specs=jax.P("d"),
        out_specs=jax.P("d"))(ROWS, i),
    "nested": lambda f: lambda i: vmap(vmap(f), (None, 0))(ROWS, jnp.stack([0 * i, i])),
}


@pytest.mark.parametrize("mapping", MAPS)
@pytest.mark.parametrize("access", ACCESSES)
def test_fires_just_past_the_last_index(access, mapping):
  function, last = ACCESSES[access]
  f = MAPS[mapping](function)
  checked = jax.jit(checkify.checkify(f, checkify.index_checks))
  error, got = checked(np.array([0, last]))
  assert error.get() is None
  assert_close(got, jax.jit(f)(np.array([0, last])))
  assert f"index {last + 1} is out of bounds" in checked(np.array([0, last + 1]))[0].get()


_scatter_rows = jax.jit(checkify.checkify(
    vmap(lambda x, i, j: x.at[i, j].add(1)), checkify.index_checks))


@hypothesis.given(st.lists(st.tuples(st.integers(-4, 3), st.integers(-5, 4)),
                           min_size=2, max_size=2))
def test_fires_exactly_when_numpy_raises(pairs):
  x = data(2, 3, 4)
  error, _ = _scatter_rows(x, *np.array(pairs).T)
  try:
    for lane, pair in zip(x, pairs):
      lane[pair]
  except IndexError:
    assert error.get() is not None
  else:
    assert error.get() is None


@pytest.mark.parametrize("f", [
    lambda: LONG.at[:].add(1),
    lambda: vmap(lambda row: row.at[:].multiply(2))(ROWS),
    lambda: vmap(lambda i: LONG[i])(jnp.zeros(0, int)),
    lambda: lax.dynamic_slice(LONG[0], (), ()),
    lambda: lax.dynamic_update_slice(LONG[0], LONG[1], ()),
])
def test_no_indices_is_no_error(f):
  assert index_report(f) is None


@pytest.mark.parametrize("f", [
    lambda i: lax.dynamic_slice(LONG, (i,), (200,)),
    lambda i: lax.dynamic_update_slice(LONG, LONG[:200], (i,)),
    lambda i: vmap(lambda i: lax.dynamic_slice(LONG, (i,), (200,)))(i[None]),
])
def test_index_types_do_not_wrap(f):
  assert index_report(f, np.uint8(100)) is None
  assert "index 101 " in index_report(f, np.uint8(101))
  assert "index 2147483647 " in index_report(f, np.int32(2**31 - 1))


def test_narrow_index_into_a_long_axis():
  take = lambda i: lax.gather(LONG, i, lax.GatherDimensionNumbers((), (0,), (0,)), (1,))
  assert index_report(take, np.uint8([[255]])) is None


def test_nan_from_a_scatter_needs_only_nan_checks():
  add = lambda x: jnp.zeros(1).at[np.array([0, 0])].add(x)
  assert "scatter-add" in report(add, np.float32([np.inf, -np.inf]), errors=checkify.nan_checks)


def test_filling_a_nan_padded_buffer_makes_no_nan():
  fill = lambda i: jnp.full(3, np.nan).at[i].set(1.)
  assert report(fill, 1, errors=checkify.nan_checks) is None
