"""Sums and refs under a predicate that differs between devices: the right result, or an error."""

import functools
import warnings

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax._src import config, dispatch

from helpers import assert_close, data, mesh
from varying.oracle import Varying, agrees, arrays, gradient, looped, run_safely, sharded

PARTING, TOGETHER, W = Varying([.5, 1.], [-2., 3.]), Varying([.5, 2.], [1.5, 2.]), data(2)


@pytest.fixture(autouse=True)
def forget_failed_runs():
  yield
  dispatch.runtime_tokens.clear()  # Or the next effects_barrier would raise their errors.


def over_devices(collective, x):
  """The oracle runs each device's part alone, and adds up the cotangents."""
  return collective(x, "i") if jax.typeof(x).mat.varying else x


def scale(total):
  times = jax.custom_vjp(lambda w, x: w * x)
  times.defvjp(lambda w, x: (w * x, (w, x)), lambda saved, g: (total(g * saved[1]), g * saved[0]))
  return times


psum = functools.partial(over_devices, lax.psum)
summing = scale(psum)
averaging = scale(lambda ct: over_devices(lambda x, i: 2 * lax.pmean(x[::-1], i)[::-1], ct))
clipping = scale(lambda ct: jnp.clip(psum(ct), -100, 100))


def branch(times, x, w):
  return lax.cond(x[0] > 0, lambda: times(w, x), lambda: x)


def loop(times, x, w):
  step = lambda carry: (carry[0] + 1, jnp.sin(times(w, carry[1])))
  return lax.while_loop(lambda carry: carry[0] < x[1], step, (0, x))[1]


def stored(f, *examples):
  """As a solver keeps the function that it is given."""
  jaxpr = jax.make_jaxpr(f)(*examples)
  return lambda *args: jax.core.eval_jaxpr(jaxpr.jaxpr, jaxpr.consts, *args)[0]


def slopes(spread, f, x):
  return jax.jit(gradient(spread(f, [x, W])))(*arrays([x, W]))


def assert_raises_if_devices_part(f):
  assert_close(slopes(sharded, f, TOGETHER), slopes(looped, f, TOGETHER), rtol=1e-4)
  with pytest.raises(Exception, match=r"(?s)divergence_test.py:\d+.*needs all devices.*pmax"):
    jax.block_until_ready(slopes(sharded, f, PARTING))


@pytest.mark.parametrize("place", [branch, loop])
@pytest.mark.parametrize("times", [summing, averaging], ids=["psum", "pmean"])
def test_sum_that_ends_a_rule_is_made_outside(place, times):
  agrees(functools.partial(place, times), PARTING, W)


RULES = {
    "scaled total": lambda w, part: lax.psum(part, "i") * jnp.exp(w),
    "total with decay": lambda w, part: lax.psum(part, "i") + w / 2,
    "no cotangent": lambda w, part: 3 * w,
    "written sum and a gradient's": lambda w, part: (
        lax.psum(part, "i") + jax.grad(lambda w: (w * w * part).sum())(w)),
}


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize("name", RULES)
def test_rule_means_in_a_branch_what_it_means_outside(name, upgraded):
  times = jax.custom_vjp(lambda w, x: w * x)
  times.defvjp(lambda w, x: (w * x, (w, x)),
               lambda saved, g: (RULES[name](saved[0], g * saved[1]), g * saved[0]))
  with config.custom_vjp3(upgraded):
    want = slopes(sharded, lambda x, w: times(w, x), TOGETHER)
    for place in branch, lambda times, x, w: branch(jax.checkpoint(times), x, w):
      assert_close(slopes(sharded, functools.partial(place, times), TOGETHER), want, rtol=1e-4)


def test_rule_with_a_replicated_result_and_a_sum():
  both = jax.custom_vjp(lambda w, x: (w * w, w * x))
  both.defvjp(lambda w, x: ((w * w, w * x), (w, x)),
              lambda saved, gs: (2 * saved[0] * gs[0] + psum(gs[1] * saved[1]), gs[1] * saved[0]))
  agrees(functools.partial(branch, lambda w, x: jnp.multiply(*both(w, x))), PARTING, W)


def test_total_that_a_varying_cotangent_needs_is_kept():
  times = jax.custom_vjp(lambda w, x: w * x)
  times.defvjp(lambda w, x: (w * x, x), lambda x, g: (total := lax.psum(g * x, "i"), total * x))
  f = sharded(functools.partial(branch, times), [TOGETHER, W])
  total = TOGETHER.stacked.sum(0)
  assert_close(jax.grad(lambda *xs: f(*xs).sum(), (0, 1))(TOGETHER.stacked, W),
               (total * TOGETHER.stacked, total))


def test_sum_that_must_stay_raises_if_devices_part():
  f = functools.partial(branch, clipping)
  lowered = jax.jit(gradient(sharded(f, [PARTING, W]))).lower(PARTING.stacked, W)
  assert "callback" in lowered.as_text()  # First, since without the check the program would hang.
  assert_raises_if_devices_part(f)


def test_sum_that_must_stay_in_a_loop_raises_if_devices_part():
  assert_raises_if_devices_part(functools.partial(loop, clipping))


def test_devices_may_part_between_branches_without_the_sum():
  f = lambda x, w: lax.switch((x[0] > 0) + 1, [lambda: clipping(w, x), lambda: w + x, lambda: x])
  assert_close(slopes(sharded, f, PARTING), slopes(looped, f, PARTING), rtol=1e-4)


def test_coupled_loop_raises_if_devices_part():
  def f(x):
    field = stored(lambda y: y + x + lax.psum(x, "i"), jnp.zeros(2))
    step = lambda carry: (carry[0] + 1, field(carry[1]))
    return lax.while_loop(lambda carry: carry[0] < x[1], step, (0, jnp.zeros(2)))[1]

  run = jax.jit(sharded(f, [PARTING]))
  assert_close(run(TOGETHER.stacked), 2 * (TOGETHER.stacked + TOGETHER.stacked.sum(0)))
  with pytest.raises(Exception, match=r"(?s)divergence_test.py:\d+.*needs all devices"):
    jax.block_until_ready(run(PARTING.stacked))


def test_groups_may_part():
  def f(x):
    gather = stored(lambda: lax.all_gather(x, "i", axis_index_groups=[[0, 1], [2, 3]]).sum())
    step = lambda carry: (carry[0] + 1, carry[1] + gather())
    group = lax.axis_index("i") // 2
    return lax.while_loop(lambda carry: carry[0] <= group, step, (0, 0.))[1][None]

  run = jax.jit(jax.shard_map(f, mesh=mesh(i=4), in_specs=P("i"), out_specs=P("i")))
  assert_close(run(np.float32([1, 2, 3, 4])), [3, 3, 14, 14])


def test_collective_that_stock_accepts_gets_no_check():
  f = lambda x, w: lax.cond(x[0] > 0, lambda: w * x + lax.psum(x, "i"), lambda: x)
  lowered = jax.jit(gradient(sharded(f, [TOGETHER, W]))).lower(TOGETHER.stacked, W)
  assert "callback" not in lowered.as_text()


def test_program_that_can_have_no_callback_warns():
  f = functools.partial(branch, clipping)
  with pytest.warns(UserWarning, match="will hang"):
    exported = jax.export.export(jax.jit(gradient(sharded(f, [TOGETHER, W]))))(TOGETHER.stacked, W)
  assert jax.export.deserialize(exported.serialize()).nr_devices == 2


@pytest.mark.parametrize("passed", [False, True])
def test_replicated_ref_that_is_read(passed):
  def f(x, w):
    ref = jax.new_ref(w)
    if passed:
      return lax.cond(x[0] > 0, lambda ref: ref[0] * x, lambda ref: ref[...] + x, ref)
    return lax.cond(x[0] > 0, lambda: jax.jit(lambda: ref[...] * x)(), lambda: x)
  agrees(f, PARTING, W)


def squared_in_a_ref(w, x):
  ref = jax.new_ref(w)
  ref[...] *= w
  return ref[...] * x


def test_ref_that_is_made_inside():
  agrees(functools.partial(branch, squared_in_a_ref), PARTING, W)
  agrees(functools.partial(branch, jax.jit(squared_in_a_ref)), PARTING, W)
  agrees(lambda x, w: stored(squared_in_a_ref, w, w)(x, w), PARTING, W)


def test_stored_rule_with_a_sum_is_refused():
  times = scale(lambda ct: lax.psum(ct, "i"))
  with pytest.raises(TypeError, match="traced with replicated operands"):
    slopes(sharded, lambda x, w: stored(times, w, w)(w, x), TOGETHER)


@pytest.mark.parametrize("branched", [False, True])
def test_check_leaves_a_replicated_loss_replicated(branched):
  def loss(w, x):
    total, bad = lax.psum((w * x).sum(), "i"), (x < 0).any()
    if branched:
      return equinox.branched_error_if(total, bad, (x > 1).any().astype(int), ["negative"] * 2)
    return equinox.error_if(total, bad, "negative")

  slope = jax.jit(jax.shard_map(jax.grad(loss), mesh=mesh(i=2), in_specs=(P(), P("i")),
                                out_specs=P()))
  assert_close(slope(1., np.float32([1, 2])), 3)


def test_check_still_raises():
  f = jax.jit(sharded(lambda x, w: equinox.error_if(w, x[0] < 0, "negative"), [PARTING, W]))
  with pytest.raises(Exception, match="negative"):
    jax.block_until_ready(f(PARTING.stacked, W))


WRITES = {"set": lambda ref, w: ref.set(2 * w), "constant": lambda ref, w: ref.set(jnp.ones(2)),
          "add": lambda ref, w: jax.ref.addupdate(ref, ..., w * w)}


@pytest.mark.parametrize("name", WRITES)
def test_replicated_ref_that_is_written(name):
  def f(x, w):
    ref = jax.new_ref(w)
    lax.cond(x[0] > 0, lambda: WRITES[name](ref, w), lambda: None)
    return ref[...] * x

  with pytest.warns(UserWarning, match=r"(?s)divergence_test.py:\d+.*writes to a ref.*pcast"):
    values = [jax.jit(spread(f, [PARTING, W]))(PARTING.stacked, W) for spread in (sharded, looped)]
  assert_close(*values)
  with warnings.catch_warnings(action="ignore"):
    assert_raises_if_devices_part(f)


def test_counter_in_a_ref_leaves_the_gradient_right():
  def f(x, w):
    count = jax.new_ref(0)
    return lax.cond(x[0] > 0, lambda: (count.set(1), w * x)[1], lambda: x) * (1 + count[...])

  with pytest.warns(UserWarning, match="writes to a ref"):
    agrees(f, PARTING, W)


def test_write_in_a_loop_warns():
  def f(x):
    count = jax.new_ref(0)
    lax.while_loop(lambda i: i < x[1], lambda i: (count.set(count[...] + 1), i + 1)[1], 0)
    return count[...]

  with pytest.warns(UserWarning, match="while_loop at .* writes to a ref"):
    assert_close(jax.jit(sharded(f, [PARTING]))(PARTING.stacked), [1, 3])


def test_varying_ref_needs_no_warning():
  def f(x, w):
    ref = jax.new_ref(x)
    lax.cond(x[0] > 0, lambda: ref.set(w * x), lambda: None)
    return ref[...]
  agrees(f, PARTING, W)


def test_nested_shard_map():
  def body(x, w):
    inner = jax.shard_map(jnp.multiply, in_specs=P("j"), out_specs=P("j"), axis_names={"j"})
    return lax.cond(x[0] > 0, lambda: inner(w, x), lambda: x)

  f = jax.shard_map(body, mesh=mesh(i=2, j=2), in_specs=(P("i"), P()), out_specs=P("i"),
                    axis_names={"i"})
  x = np.float32([.5, 1, -2, 3])
  assert_close(run_safely(jax.grad(lambda w: f(x, w).sum()), W), x[:2])
