"""A row of the table: one function of scalars, with its oracles and its points."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.scipy.special
import jax.scipy.stats
import mpmath
import numpy as np

mpmath.mp.dps = 50
LANES = 64  # Every call has this many points, so that compiled primitives are shared.


@dataclasses.dataclass(frozen=True)
class Row:
  name: str  # Such as "stats.t.logsf". A suffix in brackets tells rows of one function apart.
  reference: Callable  # SciPy or NumPy, on arrays.
  exact: Callable  # mpmath, at ordinary points and in the tails.
  ordinary: Sequence[tuple]
  edges: Sequence[tuple] = ()  # Boundaries, infinities, NaNs and invalid parameters.
  tails: Sequence[tuple] = ()
  flat: Sequence[tuple] = ()  # Outside the support, where every slope is 0.
  undefined: Sequence[tuple] = ()  # NaN, although SciPy sometimes forgets to say so.
  fixed: Sequence[int] = ()  # The arguments that are integers.
  adapt: Callable = lambda f: f
  slow: bool = False  # Its second derivatives take seconds to compile.

  @property
  def function(self):
    """Looked up late, because stock JAX lacks some."""
    module, *path = self.name.partition("[")[0].split(".")
    root = dict(stats=jax.scipy.stats, special=jax.scipy.special, nn=jax.nn, jnp=jax.numpy)
    return self.adapt(functools.reduce(getattr, path, root[module]))

  @property
  def free(self):
    return [i for i in range(len(self.ordinary[0])) if i not in self.fixed]


def single(points):
  """The points rounded to float32, so that both precisions face the same question."""
  return np.array(points, np.float32).astype(np.float64)


def on_points(f, points, dtype):
  """`f` at each point, as float64."""
  padded = np.resize(np.array(points, dtype), (LANES * -(-len(points) // LANES), len(points[0])))
  with jax.enable_x64(dtype == np.float64):
    batches = [np.asarray(f(*batch.T)) for batch in np.split(padded, len(padded) // LANES)]
  assert batches[0].dtype == dtype
  return np.concatenate(batches, axis=-1)[..., :len(points)].astype(np.float64)


def quickly_compiled(f):
  return jax.jit(f, compiler_options={"xla_backend_optimization_level": 0})
