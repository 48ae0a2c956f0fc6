"""Faults planted in a transformer, a sampler and a solver are each found in one call."""

import pathlib
import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from explain.tagged import raised

pytestmark = pytest.mark.sweep
WORKLOADS = pathlib.Path(__file__).parents[2] / "benchmarks" / "explain_workloads.py"


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_attention_that_overflows_in_one_block(dtype):
  workloads = runpy.run_path(str(WORKLOADS))
  step, params, *rest = workloads["training"](3, dtype)
  workloads["overflow_attention"](params, 1, dtype)
  report = jax.debug.explain_nan(step, params, *rest)
  assert (report.cause, report.infinity.operation) == ("overflow", "dot_general")
  assert report.infinity.scope == "Transformer/block1/attention"


@pytest.mark.filterwarnings("ignore:.*Out-of-support")
@pytest.mark.parametrize("bad, cause", [(-0.25, "domain"), (np.nan, "input")])
def test_sampler_that_cannot_start(bad, cause):
  numpyro = pytest.importorskip("numpyro")

  def model(y):
    rate = numpyro.sample("rate", numpyro.distributions.HalfNormal(1.0))
    numpyro.sample("y", numpyro.distributions.Gamma(2.0, rate), obs=y)  # origin

  def fit(waits):
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=1, num_samples=1)
    mcmc.run(jax.random.key(0), waits)

  report = raised(fit, np.array([0.5, 2.0, bad]), match="Cannot find valid")
  assert (report.cause, report.argument, report.index) == (cause, "waits", (2,))


def draining(t, y, _):
  return -jnp.sqrt(y) - 0.1  # origin


@pytest.mark.parametrize("solver, field, y0, operation", [
    ("Tsit5", draining, 1.0, "sqrt"), ("Kvaerno3", draining, -1.0, "sqrt"),
    ("Tsit5", lambda t, y, _: -1e5 * (y - jnp.cos(t)), 1.0, None)])
def test_solve_that_runs_out_of_steps(solver, field, y0, operation):
  diffrax = pytest.importorskip("diffrax")
  solve = lambda y0: diffrax.diffeqsolve(
      diffrax.ODETerm(field), getattr(diffrax, solver)(), 0.0, 5.0, 0.1, y0,
      stepsize_controller=diffrax.PIDController(1e-4, 1e-6))
  report = raised(solve, y0, match="maximum number of solver steps")
  assert (report and report.origin.operation) == operation


def test_linear_solve_that_is_given_a_nan():
  lineax = pytest.importorskip("lineax")

  def solve(d):
    matrix = jnp.diag(jnp.sqrt(d))  # origin
    return lineax.linear_solve(lineax.MatrixLinearOperator(matrix), jnp.ones(2))
  assert raised(solve, jnp.array([1.0, -1.0]))


def test_newton_step_that_leaves_the_domain():
  optimistix = pytest.importorskip("optimistix")
  f = lambda y, _: jnp.log(y) + 3  # origin
  assert raised(lambda y: optimistix.root_find(f, optimistix.Newton(1e-5, 1e-5), y), jnp.ones(()))
