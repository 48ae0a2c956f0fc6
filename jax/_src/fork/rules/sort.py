"""A sort by fixed keys permutes its other operands, so its transpose is the inverse permutation.

  jax.linear_transpose(lambda values: lax.sort_key_val(keys, values)[1], values)
"""

from collections.abc import Sequence
from typing import Any

from jax._src import core
from jax._src.fork.base import vma
from jax._src.interpreters import ad
from jax._src.lax import lax, utils


def _transpose(cotangents: Sequence[Any], *operands: Any, dimension: int, is_stable: bool,
               num_keys: int) -> list[Any]:
  keys = operands[:num_keys]
  if any(map(ad.is_undefined_primal, keys)):
    raise NotImplementedError("A sort is not linear in its keys, so it cannot be transposed in "
                              "them. Use jax.vjp.")
  aval = core.typeof(keys[0])
  places = lax.broadcasted_iota(utils.int_dtype_for_shape(aval.shape, signed=False), aval.shape,
                                dimension, out_sharding=aval.sharding)
  origins = lax.sort((*keys, vma.vary_tree(places, vma.of(keys[0]))), dimension, is_stable,
                     num_keys)[-1]
  return [lax.sort_key_val(origins, ad.instantiate_zeros(cotangent), dimension)[1]
          if ad.is_undefined_primal(x) else None for x, cotangent in zip(operands, cotangents)]


ad.primitive_transposes[lax.sort_p] = _transpose
