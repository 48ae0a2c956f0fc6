import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

from helpers import assert_close, data, mesh
from varying.oracle import Varying, agrees, run_safely, varying_axes

FLAG = Varying(True, False)
X = Varying(*data(2, 4))
W = data(4)


def test_gradient_through_cond_of_constants():
  slope = jax.grad(lambda w, p: w * lax.cond(p[0], lambda: 1., lambda: 2.))
  f = jax.shard_map(slope, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P())
  assert jax.jit(f)(1., jnp.array([True, False])) == 3


def test_gradient_through_switch():
  agrees(lambda i, w: lax.switch(i, [jnp.sin, jnp.cos, lambda _: jnp.ones(4)], w),
         Varying(0, 2), W, order=2)


def test_batched_predicate_with_a_replicated_operand():
  f = lambda ps, n: jax.vmap(lambda p: lax.cond(p, lambda: n + 1, lambda: n * 3))(ps)
  agrees(f, Varying([True, False], [False, False]), 5, order=0)


def test_gradient_inside_a_branch_stays_on_its_device():
  f = lambda p, x, w: lax.cond(p, lambda: jax.grad(lambda w: jnp.sin(w * x).sum())(w), lambda: w)
  with pytest.warns(UserWarning, match=r"(?s)cond at .*stays on its device"):
    agrees(f, FLAG, X, W)


@jax.custom_vjp
def product(x, w):
  return x * w

product.defvjp(lambda x, w: (x * w, (x, w)), lambda r, g: (g * r[1], g * r[0]))


def root(w):
  return lax.custom_root(lambda y: y * y - w, w, lambda *_: jnp.sqrt(w),
                         lambda g, y: y / g(jnp.ones_like(y)))


# Functions of a varying x and a replicated w, for a branch that one device takes.
BRANCHES = {
    "mixed": lambda x, w: jnp.sin(w) * x,
    "replicated": lambda x, w: w ** 2,
    "constant": lambda x, w: jnp.ones(4),
    "custom_jvp": lambda x, w: jax.nn.softplus(w) + jnp.logaddexp(x, w),
    "mixed_custom_jvp": jax.scipy.special.xlogy,
    "custom_vjp": lambda x, w: product(w, w),
    "mixed_custom_vjp": product,
    "remat": jax.checkpoint(lambda x, w: jnp.cos(w) * x),
    "scan": lambda x, w: lax.scan(lambda c, v: (c * w, c.sum() * v), w, x)[1],
    "cond": lambda x, w: lax.cond(w[0] > 0, lambda: w * x, lambda: w),
    "solve": lambda x, w: jnp.linalg.solve(jnp.diag(w) + .1, w) * x,
    "fixed_types": lambda x, w: jnp.ldexp(w, 2) + root(w),
    "reduce": lambda x, w: w * lax.reduce(w, 1., lambda a, b: a * b + 1, (0,)),
    "key": lambda x, w: jax.random.uniform(jax.random.key(0), (4,), maxval=w),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_no_sum_is_left_inside_a_branch(name):
  branch = BRANCHES[name]
  agrees(lambda p, x, w: lax.cond(p, branch, lambda x, w: x - w, x, w), FLAG, X, W)
  agrees(lambda p, x, w: lax.cond(p, lambda: branch(x, w), lambda: -w), FLAG, X, W, order=2)


def test_rule_that_sums_by_hand_is_not_summed_again():
  by_hand = jax.custom_vjp(lambda x, w: x * w)
  by_hand.defvjp(product.fwd, lambda r, g: (g * r[1], lax.psum(g * r[0], "i")))
  loss = lambda w, x: lax.cond(x[0] > 0, by_hand, lambda x, w: x, x, w).sum()
  f = jax.shard_map(jax.grad(loss), mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P())
  assert_close(jax.jit(f)(W, data(8)), data(8).reshape(2, 4).sum(0))


def test_branch_with_a_collective_that_all_devices_take():
  def loss(w, x):
    return lax.cond(x[0] > 0, lambda: lax.psum(w * x, "i") * w, lambda: w).sum()
  f = jax.shard_map(jax.grad(loss), mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P())
  assert_close(jax.jit(f)(W, data(8)), 4 * W * data(8).reshape(2, 4).sum(0))


def test_weight_that_both_branches_read_is_summed_by_one_collective():
  slope = jax.grad(lambda w, x: lax.cond(x[0] > 1.5, lambda: w * x, lambda: w + x).sum())
  f = jax.shard_map(slope, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P())
  run_safely(f, W, data(8))
  assert jax.jit(f).lower(W, data(8)).as_text().count("all_reduce") == 1


def test_result_types():
  def f(x, y, w):
    either = lax.cond(w > 0, lambda: (x, w, 1.), lambda: (y, -w, x))
    decided = lax.cond(x > 0, lambda: (w, -w, y), lambda: (w, w, w))
    return either, decided
  assert varying_axes(f, (P("i"), P("j"), P()), i=2, j=2) == (("ij", "", "i"), ("", "i", "ij"))


def test_other_ways_to_call_cond():
  agrees(lambda p, w: lax.cond(p, jnp.sin, jnp.cos, operand=w), FLAG, W)
  agrees(lambda p, w: lax.cond(p, w, jnp.sin, 2 * w, jnp.cos), FLAG, W)
  agrees(lambda x: lax.platform_dependent(x, tpu=lambda _: jnp.ones(4), default=jnp.sin), X)


def test_reduced_weight_gets_an_unreduced_gradient():
  def loss(w, x):
    return lax.cond(x[0] > 1.5, lambda: w * x, lambda: x).sum()

  def slope(w, x):
    return lax.psum(jax.grad(loss)(lax.pcast(w, "i", to="reduced"), x), "i")

  with jax.set_mesh(mesh(i=2, explicit=True)):
    x = jax.device_put(jnp.array([1., 3., 2., 5.]), P("i"))
    assert_close(run_safely(jax.shard_map(slope, out_specs=P()), jnp.ones(2), x), np.array([2, 5]))
