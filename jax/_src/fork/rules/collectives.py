"""The derivative of `pmax` and `pmin`: the mean tangent of the values that tie for the result.

  jax.grad(jax.shard_map(lambda x: lax.pmax(x.max(), "i"), in_specs=P("i"), out_specs=P()))

That is the convention of `jnp.max`.
"""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np
from jax._src import config, core
from jax._src.interpreters import ad
from jax._src.lax import lax, parallel
from jax._src.typing import Array


def _tangent(name: str, tangent: Array, out: Array, x: Array, *, axes: tuple[Hashable, ...],
             axis_index_groups: Any) -> Array:
  if axis_index_groups is not None and config._check_vma.value:
    raise NotImplementedError(
        f"The derivative of {name} with axis_index_groups needs a psum over those groups, which "
        "shard_map allows only with check_vma=False.")
  # vmap turns its own axis name into the position of an axis, which the result lacks.
  if positions := [axis for axis in axes if isinstance(axis, int)]:
    out = lax.expand_dims(out, positions)
  total = functools.partial(parallel.psum, axis_name=axes, axis_index_groups=axis_index_groups)
  won = lax.eq(x, out)
  count = total(lax.convert_element_type(won, np.int32))
  aval = core.typeof(x)
  return lax.div(total(lax.select(won, tangent, lax._zeros(tangent))),
                 lax._convert_element_type(count, aval.dtype, weak_type=aval.weak_type))


for _primitive in (parallel.pmax_p, parallel.pmin_p):
  ad.defjvp2(_primitive, functools.partial(_tangent, _primitive.name))
