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


@pytest.mark.parametrize("row", [
    pytest.param(row, id=row.name, marks=() if not row.slow and (
        row.name.startswith(QUICK) or row.name.endswith(("logpdf", "logpmf"))) else pytest.mark.sweep)
    for row in ROWS if not row.name.startswith(("special.logsumexp", "nn.log_softmax"))])
def test_one_sharded_operand(row):
  point = single(row.ordinary[:1])[0]
  args = [np.full(4, value, np.float32) for value in point]
  with jax.set_mesh(mesh(i=4, explicit=True)):
    assert_close(jax.jit(row.function)(*placed(args, 1)), np.full(4, row.reference(*point)), 1e-4)
    slopes = jax.grad(lambda *args: row.function(*args).sum(), row.free)
    assert jax.eval_shape(slopes, *placed(args, 0)) == jax.eval_shape(
        lambda *args: tuple(args[i] for i in row.free), *placed(args, 0))
