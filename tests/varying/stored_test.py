"""A jaxpr that is traced at one set of types and evaluated at another."""

import pickle

import cloudpickle
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

from helpers import assert_close, data, mesh
from varying.oracle import Varying, agrees, arrays, run_safely, sharded, varying_axes

X, W = Varying([.5, 1.], [2., 3.]), data(2)


def store(f, *examples):
  jaxpr = jax.make_jaxpr(f)(*examples)
  return lambda *args: jax.core.eval_jaxpr(jaxpr.jaxpr, jaxpr.consts, *args)


@jax.custom_vjp
def times(a, b):
  return a * b

times.defvjp(lambda a, b: (a * b, (a, b)), lambda saved, g: (g * saved[1], g * saved[0]))


def program(a, b):
  total = lax.scan(lambda total, b: (jnp.sin(total) + b, None), a[0], b)[0]
  return times(a, b) + lax.cond(a[0] < 1, lambda: 2 * total * b, lambda: jax.nn.softplus(a))


@pytest.mark.parametrize("traced, given", [
    ("wx", "xx"), ("ww", "xw"), ("xw", "wx")])
def test_operands_that_vary_differently(traced, given):
  def f(x, w):
    pick = lambda names: [dict(x=x, w=w)[name] for name in names]
    return store(program, *pick(traced))(*pick(given))
  agrees(f, X, W)


def test_jaxpr_as_fun():
  agrees(lambda x, w: jax.extend.core.jaxpr_as_fun(jax.make_jaxpr(lambda a: a * x)(w))(x), X, W)


def test_result_that_keeps_a_traced_axis_warns():
  with pytest.warns(UserWarning, match="still varies"):
    agrees(lambda x, w: store(lambda a: 2 * a, x)(w), X, W)


def test_jaxpr_that_was_traced_outside():
  stored = store(lambda a, b: jax.nn.relu(program(a, b)), W, W)
  agrees(stored, X, W)


def test_result_varies_only_as_far_as_it_must():
  f = lambda x, w: store(lambda a, b: (jnp.sin(a), jnp.cos(b)), w, x)(x, w)
  assert varying_axes(f, (P("i"), P()), i=2) == ["i", ""]


def test_written_sum_is_kept():
  f = lambda x, w: store(lambda a: lax.psum(a * x, "i"), w)(x)[0]
  assert_close(run_safely(sharded(f, [X, W]), *arrays([X, W])), [(X.stacked ** 2).sum(0)] * 2)


def test_sum_of_an_unaffected_gradient_is_kept():
  def f(x, w):
    step = lambda w, total: (jax.grad(lambda w: (w * x).sum())(w), total + 1)
    return store(step, w, w)(w, x)[0]
  assert_close(run_safely(sharded(f, [X, W]), *arrays([X, W])), [X.stacked.sum(0)] * 2)


def slope_at(x, example):
  return store(jax.grad(lambda y: (x * y * y).sum()), example)


def test_sum_that_may_be_wrong_is_refused():
  f = sharded(lambda x, w: slope_at(x, w)(x), [X, W])
  with pytest.raises(TypeError, match=r"(?s)stored_test.py:\d+.*pcast"):
    jax.jit(f)(*arrays([X, W]))


def same_shapes(a, b):
  return jax.eval_shape(lambda: a) == jax.eval_shape(lambda: b)


def test_jacobian_in_a_solver_is_refused():
  def newton_step(x, start):
    f = lambda y: x * y ** 2 - 1
    assert same_shapes(start, f(start))
    return start - jnp.linalg.solve(jax.jacrev(f)(start), f(start))

  with pytest.raises(TypeError, match=r"(?s)stored_test.py:\d+.*pcast"):
    jax.jit(sharded(newton_step, [X, W])).lower(*arrays([X, W]))
  agrees(lambda x, w: newton_step(x, w + 0 * x), X, W, order=0)


@pytest.mark.filterwarnings("error")
def test_sum_in_a_solver_that_stock_accepts_is_kept():
  def f(x, w):
    assert same_shapes(w, 2 * w)
    return slope_at(x, w)(w)[0]

  got = jax.jit(sharded(f, [X, W]))(*arrays([X, W]))
  assert_close(got, [2 * W * X.stacked.sum(0)] * 2)


def test_gradient_is_each_devices_own_in_a_loop_of_its_own():
  def f(x, w):
    slope = slope_at(x, w)
    step = lambda carry: (carry[0] + 1, carry[1] - .1 * slope(carry[1])[0])
    return lax.while_loop(lambda carry: carry[0] < x[0], step, (0, x))[1]
  agrees(f, X, W, order=0)


def test_rule_that_sums_for_a_replicated_input_is_refused():
  scale = jax.custom_vjp(lambda w, x: w * x)
  scale.defvjp(lambda w, x: (w * x, x), lambda x, g: (lax.psum(g * x, "i"), None))
  f = sharded(lambda x, w: store(scale, w, x)(x, x)[0], [X, W])
  with pytest.raises(ValueError, match="bwd rule"):
    jax.jit(jax.grad(lambda x: f(x, W).sum())).trace(X.stacked)


def test_stored_map_is_transposed_on_each_device():
  def f(x, w):
    bare = jax.ShapeDtypeStruct(w.shape, w.dtype)
    linear = store(lambda v: jnp.cumsum(x * v), bare)
    return jax.linear_transpose(linear, bare)([w])
  agrees(f, X, W)


def test_pullback_is_transposed_on_each_device():
  def f(x, w):
    pullback = jax.vjp(lambda x: jnp.cumsum(x * x), x)[1]
    return jax.linear_transpose(pullback, jax.ShapeDtypeStruct(w.shape, w.dtype))((x,))
  agrees(f, X, W)


def test_transpose_that_stock_accepts_still_sums():
  def f(x):
    bare = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.linear_transpose(store(lambda v: x * v, bare), bare)([x])[0]
  total = jax.jit(jax.shard_map(f, mesh=mesh(i=2), in_specs=P("i"), out_specs=P()))(np.arange(2.))
  assert_close(total, [1.])


def test_pickled_by_name():
  assert pickle.loads(pickle.dumps(jax.core.eval_jaxpr)) is jax.core.eval_jaxpr


def test_jaxpr_as_fun_survives_a_pickle():
  as_fun = pickle.loads(cloudpickle.dumps(jax.extend.core.jaxpr_as_fun))
  agrees(lambda x, w: as_fun(jax.make_jaxpr(program)(w, w))(x, w), X, W)
