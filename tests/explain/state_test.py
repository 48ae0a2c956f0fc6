"""What a call writes into its arguments counts as output."""

import functools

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
