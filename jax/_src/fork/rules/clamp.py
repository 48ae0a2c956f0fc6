"""The derivative of `clamp` in a scalar bound.

  jax.grad(lambda low: lax.clamp(low, x, 1.).sum())(0.)

Stock's rule needs the tangent of a bound to have the shape of the operand.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import core
from jax._src.interpreters import ad
from jax._src.lax import lax
from jax._src.typing import Array

_stock_jvp = ad.primitive_jvps[lax.clamp_p]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
  operand = core.typeof(primals[1])
  return _stock_jvp(primals, [
      t if isinstance(t, ad.Zero) or np.ndim(t) == operand.ndim
      else lax.broadcast_in_dim(t, operand.shape, (), out_sharding=operand.sharding)
      for t in tangents])


ad.primitive_jvps[lax.clamp_p] = _jvp
