"""`Rotation.concatenate` takes a single rotation as a stack of one, as SciPy's does.

  Rotation.concatenate([Rotation.identity()] * 2)  # Stock's is one quaternion of 8 numbers.
"""

import functools
from typing import Any

from jax._src import numpy as jnp


def stacking_single_rotations(stock: Any) -> Any:
  @functools.wraps(stock.__func__)
  def concatenate(cls: Any, rotations: Any) -> Any:
    if isinstance(rotations, stock.__self__):
      return cls(rotations.quat)
    return stock.__func__(cls, [cls(jnp.atleast_2d(rotation.quat)) for rotation in rotations])
  return classmethod(concatenate)
