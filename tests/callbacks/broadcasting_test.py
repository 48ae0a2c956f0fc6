"""vectorized=True. NumPy's broadcasting is the oracle."""

import functools

import hypothesis
import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized
from jax import lax, vmap

from callbacks.host import floats, matvec, recording
from helpers import assert_close, data


def test_operands_of_different_rank_are_aligned():
  add, calls = recording(np.add, floats(2, 3), vectorized=True)
  a, b = data(5, 2, 3), data(5, 3)
  assert_close(vmap(add)(a, b), a + b[:, None])
  assert calls == [[(5, 2, 3), (5, 1, 3)]]


class HostShapesTest(parameterized.TestCase):

  @parameterized.product(
      [dict(shapes=[(2, 3), (3,)], maps=[], seen=[(2, 3), (3,)]),
       dict(shapes=[(2, 2, 3), (2, 3)], maps=[(0, 0)], seen=[(2, 2, 3), (2, 1, 3)]),
       dict(shapes=[(2, 5, 3), (3, 5)], maps=[(1, -1)], seen=[(5, 2, 3), (5, 1, 3)]),
       dict(shapes=[(2, 3), (4, 3)], maps=[(None, 0)], seen=[(1, 2, 3), (4, 1, 3)]),
       dict(shapes=[(5, 3), (5,)], maps=[(0, 0)], seen=[(5, 3), (5, 1)]),
       dict(shapes=[(5, 3), ()], maps=[(0, None)], seen=[(5, 3), ()]),
       dict(shapes=[(4,), (5,)], maps=[(0, None), (None, 0)], seen=[(4, 1), (1, 5)]),
       dict(shapes=[(4, 2, 3), (5, 3)], maps=[(None, 0), (0, None)],
            seen=[(1, 4, 2, 3), (5, 1, 1, 3)])],
      stage=[jax.jit, lambda f: f])
  def test_host_is_called_once_and_nothing_is_tiled(self, shapes, maps, seen, stage):
    calls = []

    def f(a, b):
      result = floats(*jnp.broadcast_shapes(a.shape, b.shape))
      subtract, recorded = recording(np.subtract, result, vectorized=True)
      calls.append(recorded)
      return subtract(a, b)

    reference = jnp.subtract
    for axes in reversed(maps):
      f, reference = vmap(f, axes), vmap(reference, axes)
    args = [jnp.asarray(data(*shape, seed=i)) for i, shape in enumerate(shapes)]
    assert_close(stage(f)(*args), reference(*args))
    self.assertEqual(calls, [[seen]])


@hypothesis.given(st.data())
def test_any_nesting_of_vmaps_agrees_with_a_loop(draws):
  example = draws.draw(hnp.mutually_broadcastable_shapes(num_shapes=3, max_dims=2, max_side=3))
  formula = lambda a, b, c: a * b - c
  f, calls = recording(formula, floats(*example.result_shape), vectorized=True)
  shapes = [list(shape) for shape in example.input_shapes]

  def looped(g, axes, size):
    pick = lambda x, axis, i: x if axis is None else np.take(x, i, axis)
    return lambda *args: np.stack(
        [g(*(pick(x, axis, i) for x, axis in zip(args, axes))) for i in range(size)])

  for size in draws.draw(st.lists(st.integers(1, 3), min_size=1, max_size=3)):
    axes = tuple(draws.draw(st.none() | st.integers(0, len(shape))) for shape in shapes)
    for shape, axis in zip(shapes, axes):
      if axis is not None:
        shape.insert(axis, size)
    f, formula = vmap(f, axes, axis_size=size), looped(formula, axes, size)

  args = [data(*shape, seed=i) for i, shape in enumerate(shapes)]
  assert_close(jax.jit(f)(*args), formula(*args))
  (seen,) = calls
  assert [np.prod(shape) for shape in seen] == [x.size for x in args]


def test_pytrees_and_keyword_operands_broadcast():
  def host(pair, *, shift):
    total = pair["a"] * pair["b"] + shift
    return {"total": total, "large": total > 4}

  result = {"total": floats(2, 3), "large": jax.ShapeDtypeStruct((2, 3), bool)}
  f, _ = recording(host, result, vectorized=True)
  a, b, shift = data(4, 2, 1), data(4, 3), data(4)
  assert_close(vmap(f)({"a": a, "b": b}, shift=shift),
               host({"a": a, "b": b[:, None]}, shift=shift[:, None, None]))


def test_results_are_broadcast_over_batch_axes():
  f, _ = recording(lambda x, y: (-x, y + 1), (floats(3), floats(3)), vectorized=True)
  x, y = data(4, 3), data(5, 3)
  assert_close(vmap(vmap(f, (None, 0)), (0, None))(x, y),
               tuple(np.broadcast_arrays(-x[:, None], y + 1)))


@pytest.mark.parametrize("host, result", [
    (np.sum, floats()), (lambda x: x[0], floats(3)), (lambda x: x[:, :1], floats(3))])
def test_result_that_lost_an_axis_is_an_error(host, result):
  f, _ = recording(host, result, vectorized=True)
  with pytest.raises((RuntimeError, ValueError), match="Count axes from the end"):
    jax.block_until_ready(vmap(f)(data(3, 3)))


def test_empty_batch():
  add, _ = recording(np.add, floats(2, 3), vectorized=True)
  assert vmap(add)(data(0, 2, 3), data(0, 3)).shape == (0, 2, 3)


def test_equal_ranks_need_no_signature():
  matmul, calls = recording(np.matmul, floats(2, 2), vectorized=True)
  a, b = data(3, 4, 2, 5), data(3, 5, 2)
  assert_close(vmap(vmap(matmul, (0, None)))(a, b), a @ b[:, None])
  assert calls == [[(3, 4, 2, 5), (3, 1, 5, 2)]]


def test_ambiguous_ranks_ask_for_a_signature_only_under_vmap():
  f, _ = recording(matvec, floats(3), vectorized=True)
  a, x = data(3, 3, 3), data(3, 3)
  assert_close(f(a[0], x[0]), a[0] @ x[0])
  with pytest.raises(ValueError, match=r"\(3, 3\), \(3,\).*signature="):
    jax.eval_shape(vmap(f), a, x)


def test_inside_scan():
  add, calls = recording(np.add, floats(2, 3), vectorized=True)
  total = lambda start, rows: lax.scan(lambda c, row: (add(c, row), None), start, rows)[0]
  start, rows = data(2, 3), data(5, 4, 3)
  assert_close(vmap(total, (None, 0))(start, rows), start + rows.sum(1, keepdims=True))
  assert calls == [[(5, 2, 3), (5, 1, 3)]] * 4


def test_inside_custom_jvp():
  host_product = functools.partial(jax.pure_callback, np.multiply, floats(2, 3), vectorized=True)
  product = jax.custom_jvp(lambda a, b: host_product(a, b))
  product.defjvps(lambda t, _, a, b: t * b, lambda t, _, a, b: a * t)
  a, b = data(5, 2, 3), data(5, 3)
  slope = vmap(jax.grad(lambda a, b: (product(a, b) ** 2).sum(), 1))
  assert_close(slope(a, b), 2 * b * (a * a).sum(1))


def test_repeated_eager_calls_compile_once(caplog):
  f = vmap(functools.partial(jax.pure_callback, np.add, floats(2, 3), vectorized=True))
  args = jnp.asarray(data(5, 2, 3)), jnp.asarray(data(5, 3))
  f(*args)
  with jax.log_compiles():
    f(*args)
  assert "Compiling" not in caplog.text


def test_no_operands():
  assert jax.pure_callback(lambda: np.float32(3), floats(), vectorized=True) == 3
