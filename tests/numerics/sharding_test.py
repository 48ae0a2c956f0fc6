"""On an explicit mesh, elementwise functions take operands that are sharded differently."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from helpers import assert_close, data, mesh
from numerics import distributions, special_functions
from numerics.row import single

ROWS = [row for row in (*distributions.ROWS, *special_functions.ROWS) if len(row.ordinary[0]) > 1]
QUICK = ("special.", "jnp.", "stats.gamma.", "stats.poisson.", "stats.norm.")


def placed(args, split):
  return [jax.device_put(arg, jax.P("i" if i == split else None)) for i, arg in enumerate(args)]


@pytest.mark.parametrize("f", [jnp.fmax, jnp.copysign, jnp.heaviside, jnp.floor_divide, jnp.hypot],
                         ids=lambda f: f.__name__)
def test_functions_built_on_where(f):
  args = 3 * data(8), data(8, seed=1) - 1.5
  with jax.set_mesh(mesh(i=4, explicit=True)):
    for split in (0, 1):
      got = f(*placed(args, split))
      assert got.sharding.spec == jax.P("i")
      assert_close(got, getattr(np, f.__name__)(*args))


def test_where_sums_the_gradient_of_a_replicated_operand():
  x, y = data(8), data(8, seed=1)
  with jax.set_mesh(mesh(i=4, explicit=True)):
    got = jax.grad(lambda x, y: jnp.where(x > 1.5, x, x * y).sum(), 1)(*placed((x, y), 0))
  assert_close(got, np.where(x > 1.5, 0, x))


def test_where_keeps_a_reduced_operand():
  with jax.set_mesh(mesh(i=2, j=2, explicit=True)):
    x = jax.device_put(data(8), jax.P("i", reduced={"j"}))
    assert_close(jnp.where(x > 1.5, x, 2 * x), np.where(data(8) > 1.5, 1, 2) * data(8))


@pytest.mark.parametrize("f", [jax.nn.softplus, jax.scipy.stats.norm.logpdf])
def test_gradient_in_a_reduced_parameter(f):
  gradient = jax.jit(jax.grad(lambda x: f(x).sum()))
  with jax.set_mesh(mesh(i=2, j=2, explicit=True)):
    got = jax.reshard(gradient(jax.device_put(data(8), jax.P("i", reduced={"j"}))), jax.P())
  assert_close(got, gradient(data(8)))


def is_quick(row):
  return not row.slow and (row.name.startswith(QUICK) or row.name.endswith(("logpdf", "logpmf")))


@pytest.mark.parametrize("row", [
    pytest.param(row, id=row.name, marks=() if is_quick(row) else pytest.mark.sweep)
    for row in ROWS if not row.name.startswith(("special.logsumexp", "nn.log_softmax"))])
def test_one_sharded_operand(row):
  point = single(row.ordinary[:1])[0]
  args = [np.full(4, value, np.float32) for value in point]
  with jax.set_mesh(mesh(i=4, explicit=True)):
    assert_close(jax.jit(row.function)(*placed(args, 1)), np.full(4, row.reference(*point)), 1e-4)
    slopes = jax.grad(lambda *args: row.function(*args).sum(), row.free)
    assert jax.eval_shape(slopes, *placed(args, 0)) == jax.eval_shape(
        lambda *args: tuple(args[i] for i in row.free), *placed(args, 0))
