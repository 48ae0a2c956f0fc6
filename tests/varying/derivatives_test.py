import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

from helpers import assert_close, data, mesh
from varying.oracle import Varying, agrees, host, varying_axes

X = Varying(*data(2, 4))
T = Varying(*data(2, 4, seed=1))
W = data(4)


def model(x):
  return lambda w: lax.scan(lambda c, v: (jnp.sin(c * v), c), w, x)[0]


def test_jvp_with_mismatched_tangents():
  agrees(lambda x, w, t: jax.jvp(model(x), (w,), (t,)), X, W, T)
  agrees(lambda x: jax.jvp(model(x), (x,), (jnp.ones(4),)), X)


def test_linearize_with_mismatched_tangents():
  agrees(lambda x, w, t: jax.linearize(model(x), w)[1](t), X, W, T)
  agrees(lambda x: jax.linearize(model(x), x)[1](jnp.ones(4)), X)


def test_varying_tangent_leaves_the_primal_replicated():
  f = lambda w, t: jax.jvp(jax.jit(jnp.sin), (w,), (t,))
  assert varying_axes(f, (P(), P("i")), i=2) == ("", "i")


def test_vjp_with_mismatched_cotangents():
  agrees(lambda x: jax.vjp(jnp.sin, x)[1](jnp.ones(4)), X)
  f = jax.shard_map(lambda w, ct: jax.vjp(jnp.sin, w)[1](ct)[0], mesh=mesh(i=2),
                    in_specs=(P(), P("i")), out_specs=P())
  assert_close(jax.jit(f)(W, T.stacked.ravel()), np.cos(W) * T.stacked.sum(0))


def test_linear_transpose_of_a_constant():
  agrees(lambda x: jax.linear_transpose(lambda v: v[:2] * x[2:], x)(jnp.ones(2)), X)


def test_linear_transpose_does_not_guess_whether_to_sum():
  with pytest.raises(ValueError, match=r"pcast.*psum"):
    varying_axes(lambda w, ct: jax.linear_transpose(jnp.negative, w)(ct), (P(), P("i")), i=2)


def test_custom_jvp_with_a_constant_tangent():
  rounded = jax.custom_jvp(lambda x: jnp.round(x))
  rounded.defjvp(lambda xs, _: (rounded(*xs), jnp.zeros(4)))
  agrees(lambda x: rounded(x) * x, X, order=2)


def test_custom_jvp_around_a_callback():
  sin = jax.custom_jvp(lambda x: host(np.sin, x))
  sin.defjvps(lambda t, _, x: t * jnp.cos(x))
  agrees(lambda x, w: sin(x * w) * w, X, W, order=2)


def scale(bwd):
  f = jax.custom_vjp(lambda x, w: x * w["w"])
  f.defvjp(lambda x, w: (f(x, w), (x, w["w"])), lambda saved, g: bwd(*saved, g))
  return lambda x, w: f(x, {"w": w})


def test_custom_vjp_sums_once():
  agrees(scale(lambda x, w, g: (g * w, {"w": g * x})), X, W, order=2)


@pytest.mark.parametrize("bwd", [
    lambda x, w, g: [g * w, None],
    lambda x, w, g: (jnp.zeros(4), {"w": g * x}),
])
def test_custom_vjp_with_absent_or_constant_cotangents(bwd):
  agrees(scale(bwd), X, W)


def slopes(f):
  return jax.jit(jax.shard_map(jax.grad(lambda x, w: f(x, w).sum(), (0, 1)), mesh=mesh(i=2),
                               in_specs=(P("i"), P()), out_specs=(P("i"), P())))(data(8), W)


def test_custom_vjp_that_sums_by_hand_is_not_summed_again():
  f = scale(lambda x, w, g: (g * w, {"w": lax.psum(g * x, "i")}))
  assert_close(slopes(f), (np.tile(W, 2), data(8).reshape(2, 4).sum(0)))


def test_custom_vjp_that_sums_by_hand_beside_a_constant():
  f = scale(lambda x, w, g: (jnp.zeros(4), {"w": lax.psum(g * x, "i")}))
  assert_close(slopes(f), (np.zeros(8), data(8).reshape(2, 4).sum(0)))


def test_hand_made_sum_behind_a_varying_predicate_is_not_summed_again():
  def bwd(x, w, g):
    total = lax.psum(g * x, "i")
    return None, {"w": lax.cond(x[0] > 0, lambda: total, lambda: 0 * total)}

  with pytest.warns(UserWarning, match="taken as the total"):
    assert_close(slopes(scale(bwd))[1], data(8).reshape(2, 4).sum(0))


def test_hand_made_sum_for_an_input_that_stock_types_as_replicated():
  f = scale(lambda x, w, g: (None, {"w": lax.psum(g * x, "i")}))
  with pytest.warns(UserWarning, match="taken as the total"):
    got = slopes(lambda x, w: f(x, w * lax.cond(x[0] > 0, lambda: 3., lambda: 1.)))
  assert_close(got[1], 3 * data(8).reshape(2, 4).sum(0))


def test_custom_vjp_that_may_have_summed_is_refused():
  with pytest.raises(ValueError, match="same type as the args"):
    slopes(scale(lambda x, w, g: (None, {"w": lax.all_gather(g * x, "i").sum(0)})))


def test_custom_vjp_that_sums_for_a_varying_input_is_still_refused():
  with pytest.raises(ValueError, match="same type as the args"):
    slopes(scale(lambda x, w, g: (lax.psum(g * w, "i"), None)))


def test_malformed_custom_vjp_gets_stocks_error():
  with pytest.raises(TypeError, match="same container"):
    slopes(scale(lambda x, w, g: (g,)))


def test_gradient_that_a_rule_takes_is_not_summed_twice():
  f = jax.custom_vjp(lambda w, x: jnp.sin(w * x) + w * x)

  def backward(saved, g):
    w, x = saved
    in_w, in_x = jax.vjp(lambda w, x: jnp.sin(w * x), w, x)[1](g)
    return in_w + g * x, in_x + g * w  # The first term is the total, and the second a device's own.

  f.defvjp(lambda w, x: (f(w, x), (w, x)), backward)
  agrees(f, 1.5, Varying(.5, 2.))
