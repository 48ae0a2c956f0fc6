"""Reverse mode through while_loop. The oracle is the same steps in Python, or a closed form."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.experimental import checkify, io_callback
from jax.experimental.sparse.linalg import lobpcg_standard
from jax.scipy.optimize import minimize

from helpers import assert_close, data, mesh, report


def step(i, x, w):
  return jnp.sin(x) * w + 0.01 * i


def looped(x, w, n):
  return lax.fori_loop(0, n, lambda i, x: step(i, x, w), x).sum()


def unrolled(x, w, n):
  for i in range(n):
    x = step(i, x, w)
  return x.sum()


def gradient(f):
  return jax.grad(f, (0, 1))


def square_root(a):
  return lax.while_loop(lambda x: abs(x * x - a) > 1e-6, lambda x: (x + a / x) / 2, a)


def test_newton_iteration():
  assert_close(jax.grad(square_root)(2.), .5 / np.sqrt(2), rtol=1e-4)


@pytest.mark.parametrize("budget", [1, 100, 400, 0])
def test_every_length_in_every_store(budget):
  """Each step has a slope of its own, so a step that is skipped, repeated or misplaced shows."""
  def f(x, w, n):
    return lax.fori_loop(0, n, lambda i, x: x + w * jnp.sin(x + i) / 8, x)

  with jax.enable_x64(), jax.while_loop_grad_bytes(budget):
    backward, forward = jax.jit(gradient(f)), jax.jit(jax.jacfwd(f, (0, 1)))
    for n in [*range(40), 255, 256, 257, 513, 1000, 1100]:
      assert_close(backward(.3, .7, n), forward(.3, .7, n), rtol=1e-9, atol=0)


def temporary_bytes(f, *args):
  return jax.jit(f).lower(*args).compile().memory_analysis().temp_size_in_bytes


def test_the_budget_bounds_the_memory_of_a_whole_batch():
  x = data(64, 16)
  batched = jax.vmap(jax.jit(gradient(looped)))
  for budget in (2**17, 2**20):
    with jax.while_loop_grad_bytes(budget):
      assert budget / 2 < temporary_bytes(batched, x, x, np.arange(64)) < budget + 20 * x.nbytes


def test_a_short_loop_runs_once_more_and_a_long_one_at_most_thrice():
  calls = []

  def tick(i):
    calls.append(int(i))
    return np.float32(1)

  def f(x, n):
    body = lambda i, x: jnp.sin(x * jax.pure_callback(tick, x, i))
    return lax.fori_loop(0, n, body, x)

  for n, most in [(20, 2), (600, 4)]:
    calls.clear()
    jax.block_until_ready(jax.jit(jax.value_and_grad(f))(np.float32(1), n))
    assert np.bincount(calls).max() <= most


@pytest.mark.parametrize("slots", [1, 2, 3, 7])
def test_no_schedule_runs_fewer_steps(slots):
  from jax._src.fork.autodiff import checkpoints

  @functools.cache
  def fewest(n, slots):
    if n == 1 or slots == 1:
      return n * (n + 1) // 2
    return min(k + fewest(n - k, slots - 1) + fewest(k, slots) for k in range(1, n))

  runs = []

  def record(i, state):
    jax.debug.callback(runs.append, i)
    return state, []

  steps = checkpoints.Steps(record, lambda i, residuals, cotangents: cotangents, [])
  reverse = jax.jit(lambda n: checkpoints.reverse(steps, checkpoints.Plan(slots, 1), n, [], []))
  for n in [*range(1, 13), 30, 45]:
    runs.clear()
    reverse(np.int32(n))
    jax.effects_barrier()
    assert len(runs) == fewest(n, slots)


@pytest.mark.parametrize("value", [-1, True])
def test_a_bad_budget_is_refused(value):
  with pytest.raises(ValueError, match="number of bytes"), jax.while_loop_grad_bytes(value):
    pass


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
def test_second_order(outer):
  x, w = data(2), data(2, seed=1)
  second = lambda f, n: outer(gradient(f), (0, 1))(x, w, n)
  assert_close(jax.jit(lambda n: second(looped, n))(4), second(unrolled, 4), rtol=1e-4)


def test_keys_integers_complex_numbers_and_pytrees():
  def body(carry):
    key, noise = jax.random.split(carry["key"])
    x, z = carry["state"]
    state = x * jax.random.uniform(noise) + carry["i"], z * x * (1 + .5j)
    return dict(key=key, i=carry["i"] + 1, state=state, flag=~carry["flag"])

  def f(x, loop):
    carry = loop(dict(key=jax.random.key(0), i=0, state=(x, x + 1j), flag=jnp.array(True)))
    return abs(carry["state"][1])

  assert_close(jax.grad(f)(1.5, lambda c: lax.while_loop(lambda c: c["i"] < 3, body, c)),
               jax.grad(f)(1.5, lambda c: body(body(body(c)))))


def test_linear_transpose():
  f = lambda x, n: lax.fori_loop(0, n, lambda i, y: y * (i + 1) + x, jnp.zeros(()))
  assert_close(jax.linear_transpose(lambda x: f(x, jnp.int32(3)), 1.)(1.), (f(1., 3),))


def test_a_loop_that_stops_by_its_linear_input_is_refused():
  with pytest.raises(ValueError, match="number of steps depends on the input"):
    jax.linear_transpose(lambda x: lax.while_loop(lambda y: y < 9, lambda y: 2 * y, x), 1.)(1.)


def test_a_rule_that_is_not_linear_acts_at_each_step():
  clip = jax.custom_vjp(lambda x: x)
  clip.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),))
  assert jax.grad(lambda x: lax.while_loop(lambda y: y < 50, lambda y: 3 * clip(y), x))(1.) == 1


@pytest.mark.parametrize("stage", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_callbacks_fire_once(stage):
  seen = []
  note = jax.jit(lambda name, y: jax.debug.callback(lambda y: seen.append((name, float(y))), y,
                                                    ordered=True), static_argnums=0)
  test, body = lambda y: note("test", y) or y < 10, lambda y: note("body", y) or 2 * y
  assert stage(jax.grad(lambda x: lax.while_loop(test, body, x)))(3.) == 4
  jax.effects_barrier()
  assert seen == [("test", 3), ("body", 3), ("test", 6), ("body", 6), ("test", 12)]


def test_a_ref_inside_the_body_is_replayed():
  def body(i, x):
    ref = jax.new_ref(jnp.zeros(2))
    ref[0] = x
    ref[1] = jnp.sin(ref[0])
    return ref[...].prod()

  want = jax.grad(lambda x: body(1, body(0, x)))(1.)
  assert_close(jax.jit(jax.grad(lambda x, n: lax.fori_loop(0, n, body, x)))(1., 2), want)


@pytest.mark.parametrize("effect, name", [
    (lambda ref: io_callback(lambda: np.float32(2), np.float32(0)), "IOEffect"),
    (lambda ref: jax.ref.swap(ref, (), 2), "WriteEffect"), (lambda ref: ref[...], "ReadEffect")])
def test_an_effect_that_cannot_be_repeated_is_refused(effect, name):
  ref = jax.new_ref(2)
  f = lambda x: lax.while_loop(lambda y: y < 9, lambda y: effect(ref) * y, x)
  with pytest.raises(ValueError, match=f"cannot be repeated.*loops_test.py.*{name}"):
    jax.grad(f)(1.)


@pytest.mark.parametrize("f", [
    lambda x: minimize(lambda y: ((y - x) ** 2).sum(), x, method="BFGS").x[0],
    lambda x: lobpcg_standard(jnp.diag(x), jnp.ones((8, 1)), m=2)[0][0],
    lambda x: lax.linalg.qdwh(jnp.diag(x[:2]))[1][0, 0],
], ids=["minimize", "lobpcg", "qdwh"])
def test_jaxs_own_iterations_keep_refusing(f):
  with pytest.raises(ValueError, match="one of JAX's own iterations"):
    jax.eval_shape(jax.grad(f), data(8))


def test_explicit_sharding():
  x, w = data(4, 2), data(2)
  with jax.set_mesh(mesh(explicit=True, i=2)):
    got = jax.jit(gradient(looped))(jax.device_put(x, P("i")), w, 3)
  assert got[0].sharding.spec == P("i", None)
  assert_close(got, gradient(unrolled)(x, w, 3))


def with_backward_rule(x, w):
  f = jax.custom_vjp(jnp.multiply)
  f.defvjp(lambda x, w: (x * w, (x, w)), lambda saved, g: (g * saved[1], g * saved[0]))
  return f(x, w)


@pytest.mark.parametrize("multiply", [jnp.multiply, with_backward_rule])
@pytest.mark.parametrize("inside", [False, True], ids=["grad outside", "grad inside"])
def test_each_device_has_its_own_count_and_a_shared_parameter_is_summed_once(multiply, inside):
  power = lambda w, n: lax.fori_loop(0, n[0], lambda i, y: multiply(y, w), jnp.ones(1))
  mapped = lambda f, out: jax.shard_map(f, mesh=mesh(i=4), in_specs=(P(), P("i")), out_specs=out)
  if inside:
    slope = mapped(jax.grad(lambda w, n: power(w, n).sum()), P())
  else:
    slope = jax.grad(lambda w, n: mapped(power, P("i"))(w, n).sum())
  assert_close(jax.jit(slope)(jnp.array([2.]), np.array([0, 1, 2, 4])), np.array([1 + 4 + 32.]))


def test_a_collective_in_the_body():
  def f(x, loop):
    return jax.shard_map(lambda x: loop(lambda i, y: jnp.sin(y) * lax.pmean(y, "i"), x),
                         mesh=mesh(i=2), in_specs=P("i"), out_specs=P("i"))(x).prod()

  slope = lambda loop: jax.jit(jax.grad(lambda x: f(x, loop)))(data(2))
  assert_close(slope(lambda body, x: lax.fori_loop(0, jnp.int32(2), body, x)),
               slope(lambda body, x: body(1, body(0, x))))


def test_checkify_on_either_side():
  def f(x):
    def body(y):
      checkify.check(y < 100, "too large")
      return jnp.sqrt(y)
    return lax.while_loop(lambda y: y > 2, body, x)

  assert report(jax.grad(f), 16.) is None
  assert "too large" in report(jax.grad(f), 256.)
  assert_close(jax.grad(lambda x: checkify.checkify(f, checkify.all_checks)(x)[1])(16.), 1 / 32)


def test_a_nan_of_the_backward_pass_is_found_explained_and_prevented():
  def f(x):
    return lax.fori_loop(0, jnp.int32(2), lambda i, y: jnp.where(y > 0, jnp.sqrt(y), y), x)

  assert "nan" in report(jax.grad(f), 0., errors=checkify.nan_checks)
  assert jax.debug.explain_nan(jax.grad(f), -1.).origin.operation == "sqrt"
  with jax.strong_zeros(True):
    assert jax.grad(f)(-1.) == 1


def test_export_with_a_symbolic_shape_and_a_stored_vjp():
  shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b"), np.float32)
  exported = jax.export.export(jax.jit(looped), platforms=["cpu", "cuda", "tpu"])(shape, 1., 3)
  loaded = jax.export.deserialize(exported.serialize(vjp_order=1))
  assert_close(gradient(loaded.call)(data(3), 1.5, 3), gradient(unrolled)(data(3), 1.5, 3))
