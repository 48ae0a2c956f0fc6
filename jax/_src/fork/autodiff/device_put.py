"""The iterative solvers put `b` and the first guess on the device one after the other.

Stock puts them there in one operation, so that the guess seems to depend on `b`:

  jax.linear_transpose(lambda b: cg(a, b)[0], b)
"""

import types
from typing import Any

from jax._src import api as stock


def _device_put(values: tuple[Any, ...]) -> tuple[Any, ...]:
  return tuple(map(stock.device_put, values))


# All that the solvers' module uses of `jax._src.api`.
api = types.SimpleNamespace(device_put=_device_put)
