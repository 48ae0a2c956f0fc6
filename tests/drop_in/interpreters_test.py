"""A Pallas kernel, a fusion or a sparsified function that works on stock works on the fork."""

import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from jax import lax
from jax.scipy import special, stats

import outcomes
import project
from drop_in import interpreters
from helpers import assert_close


def with_slope(f):
  return lambda x: sum(jax.jvp(f, (x,), (x,)))


def test_tpu_kernel():
  for f in (lambda x: jnp.expm1(x) + lax.lgamma(x), with_slope(stats.norm.logpdf),
            lambda x: special.xlogy(x, x), lambda x: special.poch(x, 2.)):
    assert interpreters.error("mosaic_tpu", f) is None


@pytest.mark.skipif("triton" not in interpreters.INTERPRETERS, reason="this base has no Triton")
def test_triton_kernel():
  for f in (lambda x: jnp.round(x) + lax.lgamma(x), with_slope(stats.cauchy.logpdf),
            stats.expon.cdf, lambda x: jax.nn.softmax(x, where=x > 0),
            lambda x: special.boxcox(x, 2.)):
    assert interpreters.error("triton", f) is None


@pytest.mark.parametrize("interpreter", ["mosaic_gpu", "mosaic_gpu_lanes"])
def test_mosaic_gpu_kernel(interpreter):
  for f in (lambda x: lax.stop_gradient(jnp.log1p(x)), with_slope(stats.expon.sf), special.entr,
            lambda x: jax.nn.softmax(x, where=x > 0)):
    assert interpreters.error(interpreter, f) is None


def test_fuser():
  x = np.linspace(.1, 9, 16 * 128, dtype=np.float32).reshape(16, 128)
  for f in (jnp.negative, with_slope(jax.nn.silu), lambda x: stats.gamma.logpdf(x, 2.)):
    assert_close(interpreters.on_one_block(f, jnp.asarray(x)), f(x)[8:])
    assert interpreters.error("fuser_push", f) is None


def test_fuser_pushes_a_block_past_a_scalar_residual():
  gradient = lambda x: jax.vjp(stats.norm.logpdf, x)[1](x)[0]
  assert interpreters.error("fuser_push", gradient) is None


@pytest.mark.parametrize("f", [special.digamma, special.i0e, special.i1e])
def test_sparsify(f):
  assert interpreters.error("sparsify", f) is None


@pytest.mark.sweep
@pytest.mark.parametrize("interpreter", interpreters.INTERPRETERS)
def test_every_call_that_works_on_stock(interpreter, stock):
  working = json.loads(subprocess.check_output(
      [sys.executable, "-P", "-m", "drop_in.interpreters", interpreter],
      env=os.environ | {"PYTHONPATH": outcomes.python_path(stock, project.ROOT / "tests")}))
  calls = interpreters.calls()
  errors = {name: interpreters.error(interpreter, calls[name]) for name in working}
  print(f"{interpreter}: {len(working)} calls work on stock")
  assert working
  assert {name: error for name, error in errors.items() if error} == {}


def sinpi(x):
  return np.where(x == np.round(x), 0, np.sin(np.pi * np.fmod(x, 2)))


@pytest.mark.parametrize("name, params, reference, atol", [
    ("expm1", {}, np.expm1, 0), ("log1p", {}, np.log1p, 0),
    ("lgamma", {}, lambda x: scipy.special.gammaln(np.where(x == -np.inf, np.inf, x)), 4e-6),
    ("sinpi", {}, lambda x: np.where(np.isinf(x), np.nan, sinpi(x)), 0),
    ("cospi", {}, lambda x: np.cos(np.pi * np.fmod(x, 2)), 2e-7),
    ("floor", {}, np.floor, 0), ("ceil", {}, np.ceil, 0), ("is_finite", {}, np.isfinite, 0),
    ("round", {"rounding_method": lax.RoundingMethod.TO_NEAREST_EVEN}, np.round, 0),
    ("round", {"rounding_method": lax.RoundingMethod.AWAY_FROM_ZERO},
     lambda x: np.trunc(x + np.copysign(.5, x)), 0)])
def test_composed_primitive(name, params, reference, atol):
  from jax._src.fork.backends import compositions

  formula, = (f for primitive, f in compositions.FORMULAS.items() if primitive.name == name)
  sizes = [0, *np.geomspace(1e-30, 1e30, 301), *np.arange(.25, 9, .25), np.inf, np.nan]
  x = np.float32([*sizes, *np.negative(sizes)])
  with np.errstate(all="ignore"):
    want = reference(np.float64(x)).astype(np.float32)
  # Not under jit, where XLA, which never compiles these, would simplify (1 + x) - 1.
  np.testing.assert_allclose(formula(jnp.asarray(x), **params), want, rtol=2e-6, atol=atol)
