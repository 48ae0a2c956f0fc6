"""In code that goes through Flax, optax and Diffrax, the user's own line is named."""

import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from explain.tagged import explain
from helpers import needs_nnx


@needs_nnx
def test_training_step_that_mutates_its_model():
  nnx, optax = pytest.importorskip("flax.nnx"), pytest.importorskip("optax")
  model = nnx.Linear(4, 3, rngs=nnx.Rngs(0))
  optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

  @nnx.jit
  def step(model, optimizer, batch):
    gradient = nnx.grad(lambda model: nnx.relu(model(batch["x"])).sum())(model)  # origin
    optimizer.update(model, gradient)
    return gradient

  x = np.ones((8, 4), np.float32)
  x[5, 2] = np.nan
  report = explain("input", step, model, optimizer, {"x": x})
  assert (report.argument, report.index) == ("batch['x']", (5, 2))
  assert report.origin.package_line.package_file.startswith("flax")
  assert optimizer.step[...] == 1


def test_label_out_of_range():
  optax = pytest.importorskip("optax")

  def loss(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()  # origin
  report = explain("domain", loss, jnp.ones((3, 4)), jnp.array([0, 4, 1]))
  assert "out of bounds" in report.remedy and report.origin.operands[1] == 4


def test_operand_of_a_function_of_a_package():
  optax = pytest.importorskip("optax")

  def loss(x):
    targets = x - 2  # operand
    return optax.losses.generalized_kl_divergence(x, targets)  # origin
  assert explain("domain", loss, jnp.ones(2)).operand.line.text.endswith("# operand")


def test_density_that_is_evaluated_after_the_model_has_returned(monkeypatch):
  """NumPyro's way, in a package that is small enough to write here."""
  package = types.ModuleType("numpyro")
  code = """if True:
      import jax.numpy as jnp
      class Normal:
        def __init__(self, scale): self.scale = scale
        def log_prob(self, x): return -jnp.log(self.scale) - (x / self.scale) ** 2 / 2
      def density(model, scale): return sum(site.log_prob(1.0) for site in model(scale))"""
  exec(compile(code, "/site-packages/numpyro/__init__.py", "exec"), vars(package))
  monkeypatch.setitem(sys.modules, "numpyro", package)

  def model(scale):
    prior = package.Normal(-scale)  # harmless
    return [prior, package.Normal(scale)]  # origin

  report = explain("domain", jax.jit(lambda scale: package.density(model, scale)), -1.0)
  assert report.origin.package_line.function == "Normal.log_prob" and not sys.getprofile()


def test_differential_equation():
  diffrax = pytest.importorskip("diffrax")
  term = diffrax.ODETerm(lambda t, y, _: -jnp.sqrt(y))  # origin
  solve = lambda y: diffrax.diffeqsolve(term, diffrax.Euler(), 0, 5, 0.1, y).ys

  y, steps = np.float32(1), 0
  while y >= 0:
    y, steps = y - 0.1 * np.sqrt(y), steps + 1
  assert explain("domain", jax.jit(solve), 1.0).origin.steps == (("while_loop", steps),)
