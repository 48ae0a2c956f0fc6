"""What a subject draws: one call of a function that the fork changes, with its oracle.

A subject is a function from a `Source` to a `Call`. A lane is one element of the call's batch.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.scipy.special
import jax.scipy.stats
import numpy as np

from numerics import distributions, special_functions

TABLE = {row.name: row for row in (*distributions.ROWS, *special_functions.ROWS)}
SINCE_0_12_2 = jax.__version_info__ >= (0, 12, 2)  # Stock has more functions to compare with.


@dataclasses.dataclass(frozen=True)
class Operand:
  values: np.ndarray
  core_rank: int = 0
  discrete: bool = False  # A count, an index or a mask: exact, and not differentiated.
  dtype: type | None = None  # If it is not the program's.
  verbatim: bool = False  # Rounding would take it out of the domain, so it has no producer.

  @property
  def batch(self):
    return self.values.shape[:self.values.ndim - self.core_rank]


@dataclasses.dataclass(frozen=True)
class Call:
  function: Callable  # JAX, on whole batches. Complex numbers go in and out as pairs of reals.
  operands: Sequence[Operand]
  exact: Callable  # mpmath, on one lane.
  reference: Callable | None = None  # SciPy on one lane, for limits and poles that `exact` lacks.
  domain: Callable = lambda *lane: True  # Where `exact` holds, edges included.
  result_core: tuple[int, ...] = ()
  note: str = ""  # The options that were drawn.
  normwise: bool = False  # The parts of a result are only as accurate as the largest.
  distribution: bool = False  # By convention, its slope is 0 where none is finite.


def public(name):
  """The function of a name such as "stats.t.pdf", in whichever JAX this process has."""
  module, *path = name.partition("[")[0].split(".")
  roots = dict(stats=jax.scipy.stats, special=jax.scipy.special, nn=jax.nn, jnp=jax.numpy)
  return functools.reduce(getattr, path, roots[module])


def count(source, values):
  """Users pass counts as integers and as floats."""
  fits = np.all(abs(values) < 2 ** 31) and np.all(values == np.floor(values))
  return Operand(values, discrete=True, dtype=np.int32 if fits and source.chance(.4) else None)


def as_operands(drawn):
  return [x if isinstance(x, Operand) else Operand(np.asarray(x)) for x in drawn]


def parts(z):
  """A complex result of JAX as a real one."""
  return jax.numpy.stack([z.real, z.imag], -1)
