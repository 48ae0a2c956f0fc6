"""The transpose of `split` fills in zeros that vary like their siblings.

JAX 0.8.1 crashed here. Upstream has fixed it, so the fork has no edit, and these
tests keep it fixed.
"""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import P

import project
from helpers import assert_close, data, mesh


def test_gradient_of_one_half_of_a_split():
  slope = jax.grad(lambda x: (jnp.split(x, 2)[0] ** 2).sum())
  f = jax.shard_map(slope, mesh=mesh(i=4), in_specs=P("i"), out_specs=P("i"))
  x = data(8)
  assert_close(jax.jit(f)(x), np.where(np.arange(8) % 2, 0, 2 * x))


def test_gradient_of_a_forward_laplacian_of_slogdet():
  """The example compares itself with `jax.hessian`, and needs a process for its own devices."""
  example = project.ROOT / "examples/shard_map/forward_laplacian.py"
  run = subprocess.run([sys.executable, example], capture_output=True, text=True)
  assert run.stdout.startswith("agrees with jax.hessian"), run.stderr
