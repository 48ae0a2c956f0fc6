"""What a call writes into its arguments counts as output."""

import collections
import dataclasses
import functools
import tracemalloc
import types
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from explain.tagged import eager_and_jit, explain, explain_inf
from helpers import needs_nnx


@pytest.mark.parametrize("wrap", eager_and_jit, ids=["eager", "jit"])
def test_ref(wrap):
  def step(refs, x):
    refs["w"][...] += jnp.sqrt(x)  # origin

  refs = {"w": jax.new_ref(jnp.ones(2)), "unread": jax.new_ref(jnp.nan)}
  assert explain("domain", wrap(step), refs, jnp.array([1.0, -1.0])).summary.startswith("refs['w']")
  report = jax.debug.explain_nan(wrap(step), refs, jnp.ones(2))
  assert report is None or report.cause == "state"


class Trainer:
  def __init__(self):
    self.w, self.me, self.history, self.best = jnp.ones(2), self, [], np.inf

  def step(self, x):
    self.w = self.w + jnp.log(x)  # origin


class Slotted:
  __slots__ = ("unset", "w")
  __init__ = lambda self: setattr(self, "w", jnp.ones(2))


@pytest.mark.parametrize("call", [
    lambda: (Trainer.step, Trainer()), lambda: (Trainer.step, Slotted()), lambda: (Trainer().step,),
    lambda: (functools.partial(Trainer.step, Trainer()),)])
def test_object_that_is_no_pytree(call):
  assert explain("domain", *call(), -1.0).summary.startswith("self.w[0] is NaN")
  assert explain_inf("domain", *call(), 0.0).summary.startswith("self.w[0] is -inf")
  assert jax.debug.explain_inf(*call(), 1.0) is None


def test_state_that_was_spoilt_before_is_not_called_data():
  trainer = Trainer()
  trainer.step(jnp.array([-1.0, 1.0]))
  report = explain("state", trainer.step, 2.0)
  assert report.argument == "self.w" and "earlier step" in report.remedy


def test_dict_with_an_infinite_number_is_still_the_callers():
  def step(state):
    state["w"] = jnp.sqrt(state["w"])  # origin

  state = {"w": -jnp.ones(2), "best": np.inf, "data": (data := np.array([np.nan]))}
  explain("domain", step, state)
  assert jnp.isnan(state["w"]).all() and state["best"] is np.inf and state["data"] is data


def test_infinite_number_that_is_moved_is_still_the_callers():
  def step(state):
    state["history"].append(state["best"])

  jax.debug.explain_nan(step, state := {"best": np.inf, "history": []})
  assert state["history"][0] is np.inf


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Batch:
  x: object
  y: object = None


def test_numpy_data_in_a_mutable_pytree_is_named():
  def step(batch):
    batch.y = jnp.sin(2 * batch.x)

  report = jax.debug.explain_nan(step, batch := Batch(x := np.float32([1, np.nan])))
  assert (report.argument, report.index) == ("batch.x", (1,))
  assert batch.x is x and batch.y is not None
  batch.y = batch
  assert jax.debug.explain_nan(step, batch).argument == "batch.x"


@pytest.mark.parametrize("make", [
    collections.OrderedDict, functools.partial(collections.defaultdict, float),
    lambda **items: pytest.importorskip("flax.core").freeze(items)])
def test_float_in_any_mapping_is_named(make):
  report = jax.debug.explain_nan(lambda b: jnp.sin(2 * b["x"]), batch := make(x=np.nan))
  assert report.argument == "b['x']" and batch["x"] is np.nan


def test_float_in_a_partial_is_named():
  scaled = jax.tree_util.Partial(jnp.multiply, np.nan)
  assert jax.debug.explain_nan(lambda f: f(2.0), scaled).argument.startswith("f[")


def test_state_whose_old_value_is_deleted():
  def step(state, x):
    old, state["w"] = state["w"], state["w"] + jnp.sqrt(x + 2)
    old.delete()
    return jnp.log(x)  # origin

  explain("domain", step, {"w": jnp.ones(2)}, -1.0)
  report = jax.debug.explain_nan(lambda state: step(state, -3.0).size, {"w": jnp.ones(2)})
  assert report.cause == "opaque" and "state['w'] was deleted" in str(report)


def test_object_that_cannot_be_inspected():
  holder = types.SimpleNamespace(dead=weakref.proxy(set()))
  explain("domain", lambda _, x: jnp.log(x), holder, -1.0)  # origin


def test_data_set_that_an_object_holds_is_not_read():
  holder = types.SimpleNamespace(images=np.broadcast_to(np.float32(1), 10 ** 8),
                                 labels=list(map(float, range(10 ** 5))))
  ask = lambda: jax.debug.explain_nan(lambda _, x: jnp.log(x), holder, -1.0)
  ask()
  tracemalloc.start()
  try:
    assert ask().cause == "domain" and tracemalloc.get_traced_memory()[1] < 10 ** 7
  finally:
    tracemalloc.stop()


def test_numpy_array_that_is_changed_in_place():
  def step(w):
    w += np.asarray(jnp.sqrt(-w))
  assert jax.debug.explain_nan(step, np.ones(2)).cause == "opaque"


def test_result_that_is_no_pytree():
  def train(x):
    (trainer := Trainer()).step(x)
    return trainer
  assert explain("domain", train, -1.0).summary.startswith("output.w[0]")


@needs_nnx
def test_nnx_step_that_returns_a_finite_loss():
  nnx, optax = pytest.importorskip("flax.nnx"), pytest.importorskip("optax")
  model = nnx.Linear(2, 2, rngs=nnx.Rngs(0))
  optimizer = nnx.Optimizer(model, optax.sgd(1e-3), wrt=nnx.Param)

  @nnx.jit
  def step(model, optimizer, x):
    loss = lambda model: jnp.linalg.norm(model(x), axis=-1).mean()  # origin infinity
    value, gradient = nnx.value_and_grad(loss)(model)
    optimizer.update(model, gradient)
    return value

  report = explain("domain", step, model, optimizer, jnp.array([[1.0, 2.0], [0.0, 0.0]]))
  assert report.summary.startswith("model.") and report.infinity.function.endswith("norm")
  report = explain("state", step, model, optimizer, jnp.ones((2, 2)))
  assert report.argument.startswith("model.") and optimizer.step[...] == 2
