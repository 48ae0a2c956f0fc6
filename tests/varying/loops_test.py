import jax
import jax.numpy as jnp
import pytest
from jax import P, lax

from helpers import assert_close, data, mesh
from varying.oracle import Varying, agrees, arrays, looped, sharded, varying_axes

X = Varying(*data(2, 4))
W = data(4)


def test_scan_from_zeros():
  agrees(lambda x, w: lax.scan(lambda c, v: (c * w + v, c), jnp.zeros(4), x), X, W, order=2)


def test_trip_count_varies_with_the_predicate():
  count = lambda n: lax.while_loop(lambda i: i < n, lambda i: i + 1, 0)
  agrees(lambda n, w: w * count(n), Varying(1, 3), W)


def nested(depth, x):
  if not depth:
    return x
  return lax.scan(lambda c, _: (jnp.sin(c) + nested(depth - 1, x + c), None), 0., length=2)[0]


def with_ref(x):
  total = jax.new_ref(jnp.zeros_like(x[0]))

  def step(c, v):
    total[...] += c
    return c + v, None
  return lax.scan(step, 0., x)[0], total[...]


SCANS = {
    "chain": lambda x: lax.scan(lambda c, v: ((*c[1:], c[-1] + v), c[0]), (0.,) * 4, x),
    "reset": lambda x: lax.scan(lambda c, _: (jnp.ones(4), c * c), x, length=2),
    "weak_int": lambda x: lax.scan(lambda c, v: (c + v, c), 0, x),
    "fori_loop": lambda x: lax.fori_loop(0, 4, lambda i, c: c + x[i] ** 2, 0.),
    "reverse": lambda x: lax.scan(lambda c, v: (c / 2 + v, c), 1., x, reverse=True, unroll=2),
    "nested": lambda x: nested(3, x[0]),
    "custom_jvp": lambda x: lax.scan(lambda c, v: (jax.nn.softplus(c) - v, c), 1., x),
    "jit_and_remat": lambda x: lax.scan(
        jax.checkpoint(jax.jit(lambda c, v: (jnp.cos(c) * v, c))), 1., x),
    "scatter": lambda x: lax.scan(lambda c, v: (c.at[1].add(2.) * v, c), jnp.ones(3), x),
    "solve": lambda x: lax.scan(
        lambda c, v: (jnp.linalg.solve(jnp.eye(2) + jnp.diag(c), c) + v, c), jnp.ones(2), x),
    "fixed_types": lambda x: lax.scan(lambda c, v: (jnp.ldexp(c, 1) + v, c), 1., x),
    "carry_decides_a_branch": lambda x: lax.scan(
        lambda c, v: (lax.cond(c > x.size * .6, jnp.sin, jnp.exp, 1.) * c + v, c), 0., x),
    "ref": with_ref,
}


@pytest.mark.parametrize("name", SCANS)
def test_scans(name):
  agrees(SCANS[name], X)


def test_carry_decides_a_branch_that_reads_a_weight():
  def f(x, w):
    step = lambda c, v: (v, lax.cond(c > 1.5, lambda: jnp.sin(w), lambda: w * w))
    return lax.scan(step, 0., x)[1]
  agrees(f, Varying([1., 2., 1.], [2., 1., 2.]), W, order=2)


def fill(x):
  ref = jax.new_ref(jnp.zeros_like(x))

  def step(i):
    ref[i] = x[i]
    return i + 1
  return lax.while_loop(lambda i: i < x[0] ** 2, step, 0), ref[...]


WHILES = {
    "counter_indexes_a_ref": fill,
    "token": lambda x: lax.while_loop(
        lambda c: c[0] < 5, lambda c: (jnp.ldexp(c[0], 1) + x[0], lax.after_all(c[1])),
        (0., lax.create_token()))[0],
    "zeros": lambda x: lax.while_loop(lambda c: c[0] < 5, lambda c: c + x, jnp.zeros(4)),
    "closed_over": lambda x: lax.while_loop(lambda c: c < x[0] ** 4, lambda c: c * 1.2, 1.),
    "bound": lambda x: lax.fori_loop(0, (x[0] ** 3).astype(int), lambda _, c: c * 2, 1.),
    "inside_scan": lambda x: lax.scan(
        lambda c, v: (v + lax.while_loop(lambda k: k < c, lambda k: k + .7, 0.), c), 0., x),
    "batched": lambda x: jax.vmap(
        lambda v: lax.while_loop(lambda c: c < v ** 4, lambda c: c * 1.2, 1.))(x),
    "tangent": lambda x: jax.jvp(
        lambda x: lax.while_loop(lambda c: c < 5, lambda c: c + x[0], 0.), (x,), (x,)),
}


@pytest.mark.parametrize("name", WHILES)
def test_while_loops(name):
  agrees(WHILES[name], X, order=0)


def test_each_device_descends_its_own_loss():
  def fit(target):
    loss = lambda w: ((w - target) ** 2).sum()
    return lax.while_loop(lambda w: loss(w) > 1e-3, lambda w: w - .1 * jax.grad(loss)(w),
                          jnp.zeros(4))
  with pytest.warns(UserWarning, match=r"(?s)while_loop at .*stays on its device"):
    agrees(fit, Varying(W, 9 * W), order=0)


@pytest.mark.parametrize("loss, want", [(jnp.multiply, [0, 3, 0, 3]), (jnp.add, [2, 2, 2, 2])])
def test_gradient_is_summed_once_a_promoted_carry_reaches_it(loss, want):
  f = lambda w, x: lax.scan(lambda h, v: (h + v, jax.grad(loss)(w, h)), jnp.float32(0), x)[1]
  g = jax.shard_map(f, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P("i"))
  assert jax.jit(g)(3., jnp.array([1., 1., 2., 2.])).tolist() == want


def test_gradient_in_a_promoted_carry_stays_on_its_device():
  def f(x):
    step = lambda w, v: (w + v - .1 * jax.grad(lambda w: (w * v) ** 2)(w), None)
    return lax.scan(step, 1., x)[0]
  agrees(f, X)


def test_gradient_in_a_replicated_carry_is_still_summed():
  def train(w, x):
    def step(carry, _):
      loss, slope = jax.value_and_grad(lambda w: ((w - x) ** 2).sum())(carry[0])
      return (carry[0] - .01 * slope, carry[1] + loss), None
    w, total = lax.scan(step, (w, 0.), length=3)[0]
    return w, total[None]

  w, total = jax.jit(jax.shard_map(train, mesh=mesh(i=2), in_specs=(P(), P("i")),
                                   out_specs=(P(), P("i"))))(1., data(8))
  assert_close((w, total.sum(keepdims=True)), train(1., data(8)))


def test_only_what_must_vary_is_promoted():
  def f(x, y):
    def step(c, _):
      count, a, b, both, total = c
      return (count + 1, a + x, b + y, a * b, lax.psum(a, "i") + total), (count, both)
    return lax.scan(step, (0, 0., 0., 0., 0.), length=3)
  assert varying_axes(f, (P("i"), P("j")), i=2, j=2) == (("", "i", "j", "ij", ""), ("", "ij"))


def test_carry_that_is_only_handed_on_stays_replicated():
  f = lambda x, w: lax.while_loop(lambda c: c[0] < x * c[1], lambda c: (c[0] + 1, c[1]), (0., w))
  assert varying_axes(f, (P("i"), P()), i=2, j=2) == ("i", "")


@pytest.mark.parametrize("f", [SCANS["chain"], WHILES["closed_over"]])
@pytest.mark.parametrize("disable_jit", [False, True])
def test_eagerly(f, disable_jit):
  with jax.disable_jit(disable_jit):
    got = sharded(f, [X])(*arrays([X]))
  assert_close(got, looped(f, [X])(*arrays([X])))


@pytest.mark.parametrize("under_shard_map", [False, True])
def test_nested_bodies_are_traced_once(under_shard_map):
  traces = []

  def loop(depth, x):
    def step(carry, _):
      traces.append(depth)
      return (*carry[1:], loop(depth - 1, x + carry[0])), None
    return lax.scan(step, (jnp.float32(0),) * 5, length=2)[0][0] if depth else x

  f = lambda x: loop(6, x[0])
  jax.eval_shape(*((sharded(f, [X]), X.stacked) if under_shard_map else (f, W)))
  assert traces == [6, 5, 4, 3, 2, 1]
