"""Other people's code inside shard_map, with no pcast, against the same program under vmap."""

import functools

import jax
import jax.numpy as jnp
import lineax
import optimistix
import pytest

from helpers import assert_close, mesh
from varying import libraries
from varying.libraries import MESHES, MODES, ROWS, K, W
from varying.oracle import run_safely

# `make test-libraries` runs the rest.
QUICK = {
    ("diffrax fixed steps", "values", "explicit"),
    ("diffrax implicit", "values", "automatic"),
    ("equinox checkpointed loop", "grad outside", "explicit"),
    ("equinox bounded loop", "grad inside", "automatic"),
    ("optimistix Levenberg-Marquardt", "values", "automatic"),
    ("lineax normal equations", "grad inside", "automatic"),
    ("optax L-BFGS", "values", "automatic"),
    ("flax LSTM", "values", "automatic"),
}


def cells():
  for name, row in ROWS.items():
    for mode in MODES if row.reverse else ["values"]:
      for layout in MESHES:
        cell = name, mode, layout
        yield pytest.param(*cell, marks=[] if cell in QUICK else pytest.mark.sweep)


@functools.cache
def under_vmap(name, mode):
  _, f, args = libraries.program(MODES[mode], libraries.under_vmap, ROWS[name].f)
  return jax.device_get(f(*args))


@pytest.mark.parametrize("name, mode, layout", list(cells()))
def test_agrees_with_vmap(name, mode, layout):
  context, f, args = libraries.program(MODES[mode], MESHES[layout], ROWS[name].f)
  with context:
    got = jax.device_get(run_safely(f, *args))
  assert_close(got, under_vmap(name, mode), rtol=2e-3, atol=1e-4)


def joint_minimum(total, k, w):
  loss = lambda y, _: total(jnp.cosh(w * y - k).sum())
  return optimistix.minimise(loss, optimistix.BFGS(1e-5, 1e-5), jnp.zeros(())).value


def joint_system(total, k, w):
  operator = lineax.FunctionLinearOperator(
      lambda v: w * v + total(k.sum() * (v + v.sum())), jax.ShapeDtypeStruct((3,), jnp.float32),
      lineax.positive_semidefinite_tag)
  return lineax.linear_solve(operator, jnp.arange(3.), lineax.CG(1e-6, 1e-6)).value[0]


@pytest.mark.sweep
@pytest.mark.parametrize("solve", [joint_minimum, joint_system])
def test_devices_that_share_one_problem(solve):
  spread = jax.shard_map(functools.partial(solve, lambda x: jax.lax.psum(x, "i")), mesh=mesh(i=4),
                         in_specs=(jax.P("i"), jax.P()), out_specs=jax.P())
  got, want = (jax.jit(jax.value_and_grad(f, (0, 1)))(K, W)
               for f in (spread, functools.partial(solve, lambda x: x)))
  assert_close(got, want, rtol=2e-3, atol=1e-4)


def test_reverse_jacobian_at_a_shared_point_is_reported():
  """By an error, or by a warning if the library's caches have spared it some comparisons."""
  def solve(k, w):
    operator = lineax.JacobianLinearOperator(libraries.cubic, jnp.ones(2), (k, w), jac="bwd")
    return lineax.linear_solve(operator, jnp.ones(2)).value

  with pytest.raises((TypeError, UserWarning), match="pcast"):
    jax.jit(functools.partial(libraries.one_problem_a_device, solve)).lower(K, W)
