"""What stock accepts keeps running, and what it rightly rejects stays rejected."""

import inspect
import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

from helpers import assert_close, data, mesh
from varying.oracle import host

TWICE = np.tile(data(2), 2)  # Equal on both devices, though typed as varying.


def per_device(f, in_specs=None, out_specs=None, **options):
  return jax.shard_map(f, mesh=mesh(i=2), in_specs=in_specs or P("i"),
                       out_specs=P("i") if out_specs is None else out_specs, **options)


def test_replicated_callback_result_runs_with_a_warning():
  f = per_device(lambda x: host(np.sin, x), out_specs=P())
  line = inspect.getsourcelines(host)[1] + 2
  for stage in (jax.jit, lambda f: f):
    with pytest.warns(UserWarning, match=rf"(?s)callback at \S*oracle.py:{line}.*pmax") as seen:
      assert_close(stage(f)(TWICE), np.sin(data(2)))
    assert os.path.samefile(seen[0].filename, __file__)


@pytest.mark.parametrize("name, f, want", [
    ("cond", lambda x: lax.cond(x[0] > 0, lambda: 1., lambda: 2.), 1.),
    ("while_loop", lambda x: lax.while_loop(lambda c: c < x[0], lambda c: c + 1, 0.), 2.),
    ("pure_callback", lambda x: jax.random.gamma(jax.random.key(0), host(np.abs, x)),
     lambda: jax.random.gamma(jax.random.key(0), data(2))),
])
def test_other_programs_that_need_unsound_types(name, f, want):
  with pytest.warns(UserWarning, match=f"{name} at "):
    got = jax.jit(per_device(f, out_specs=P()))(TWICE)
  assert_close(got, want() if callable(want) else want)


def test_training_that_skips_steps_on_a_local_test_keeps_summing_its_gradients():
  def train(w, x):
    def step(w, _):
      loss, slope = jax.value_and_grad(lambda w: ((w - x) ** 2).sum())(w)
      return lax.cond(jnp.isfinite(loss), lambda: w - .1 * slope, lambda: w), None
    return lax.scan(step, w, length=3)[0]

  with pytest.warns(UserWarning, match="cond at "):
    got = jax.jit(per_device(train, (P(), P("i")), P()))(0., data(4))
  assert_close(got, train(0., data(4)))


def test_rules_traced_after_the_fallback_keep_stocks_types():
  @jax.custom_vjp
  def scale(w, x):
    return host(np.multiply, x, w)

  scale.defvjp(lambda w, x: (scale(w, x), x), lambda x, g: (host(np.multiply, g, x), None))
  f = jax.jit(per_device(scale, (P(), P("i")), P()))
  with pytest.warns(UserWarning):
    assert_close(jax.grad(lambda w: f(w, TWICE).sum())(data(2)), data(2))


def test_the_remedy_silences_the_warning():
  f = per_device(lambda x: lax.pmax(host(np.sin, x), "i"), out_specs=P())
  assert_close(jax.jit(f)(TWICE), np.sin(data(2)))


def test_pcast_accepts_a_promoted_value():
  def f(x):
    step = lambda c, v: (c + v, lax.pcast(jnp.ldexp(c, 1), "i", to="varying"))
    return lax.scan(step, 1., x)[1] + lax.pcast(host(np.sin, x), "i", to="varying")

  x = data(4)
  assert_close(jax.jit(per_device(f))(x), 2 * np.array([1, 1 + x[0], 1, 1 + x[2]]) + np.sin(x))


def test_promotion_makes_the_collectives_of_a_hand_written_cast():
  def program(cast):
    loss = lambda w, x: lax.scan(lambda c, v: (jnp.sin(c * w) + v, None), cast(w), x)[0]
    f = jax.jit(per_device(jax.grad(loss), (P(), P("i")), P()))
    text = f.lower(1., data(4)).as_text()
    return re.findall(r"(?s)all_reduce.*?-> (tensor\S+)", text), f(1., data(4))

  by_hand, automatic = program(lambda w: lax.pcast(w, "i", to="varying")), program(lambda w: w)
  assert by_hand[0] == automatic[0] and by_hand[0]
  assert_close(automatic[1], by_hand[1])


def draw_from_carry(x):
  key = jax.random.key(0)
  return lax.scan(lambda a, v: (a + v, jax.random.gamma(key, a)), jnp.float32(1), x)[1]


@pytest.mark.parametrize("f, out_specs, message", [
    (lambda x: jax.random.gamma(jax.random.key(0), x), P("i"), "key-reuse"),
    (draw_from_carry, P("i"), "key-reuse"),
    (jnp.sin, P(), "require replication"),
    (lambda x: lax.scan(lambda c, v: (c + v, None), 0., x)[0], P(), "require replication"),
    (lambda x: lax.scan(lambda c, v: (c + x, None), 0., x)[0], P("i"), "equal types"),
    (lambda x: lax.scan(lambda c, v: ((c, v), None), 0., x)[0], P("i"), "pytree structure"),
    (lambda x: lax.cond(x[0] > 0, lambda: x, lambda: 1.), P("i"), "equal output types"),
    (lambda x: lax.while_loop(lambda c: c > x, lambda c: c + x, jnp.ones(2)), P("i"), "scalar"),
])
def test_faulty_programs_stay_rejected(f, out_specs, message):
  with pytest.raises((TypeError, ValueError), match=message):
    jax.eval_shape(per_device(f, out_specs=out_specs), data(4))


@pytest.mark.parametrize("f", [
    lambda x: lax.scan(lambda c, v: (v, c), 0., x)[1],
    lambda x: lax.cond(True, lambda: x, lambda: jnp.ones(2)),
])
def test_without_auto_pcast_stocks_errors_stay(f):
  with jax.auto_pcast(False), pytest.raises(TypeError, match="pcast"):
    jax.eval_shape(per_device(f), data(4))


def test_without_check_vma_nothing_is_cast():
  f = lambda x: lax.cond(x[0] > 0, lambda: lax.scan(lambda c, v: (c + v, c), 0., x)[1],
                         lambda: host(np.sin, x))
  assert "vary" not in str(jax.make_jaxpr(per_device(f, out_specs=P(), check_vma=False))(data(4)))
