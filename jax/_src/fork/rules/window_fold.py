"""`reduce_window` written out as a fold, in operations that reverse mode can differentiate.

It starts from the initial value, visits each window in row-major order, and skips the padding.
For windows of w elements, the gradient takes the time of w passes over the result, and the memory
of a few operands and about sqrt(w) results.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import ad_checkpoint, api, core
from jax._src.fork.base import vma
from jax._src.fork.rules import sharding, with_varying
from jax._src.lax import lax, utils
from jax._src.lax.control_flow import loops
from jax._src.numpy.util import _broadcast_to, _where
from jax._src.typing import Array

# A block of the windows may hold this many times the operand. So a 3 x 3 pool is one block.
_OPERANDS_PER_BLOCK = 9


class Axis(NamedTuple):
  """How the windows lie along one axis."""
  window: int
  stride: int
  padding: tuple[int, int]
  base_dilation: int
  window_dilation: int

_WHOLE = Axis(1, 1, (0, 0), 1, 1)


def fold(reducer: core.Jaxpr, operands: Sequence[Array], inits: Sequence[Array],
         axes: Sequence[Axis], out_shape: core.Shape) -> list[Array]:
  """The results of `reduce_window`. Neither they nor the operands may be empty."""
  # The axes that windows move along go to the front, and the others are read whole.
  order = sorted(range(len(axes)), key=lambda i: axes[i] == _WHOLE)
  moving = [axes[i] for i in order if axes[i] != _WHOLE]
  given = sharding.partitions_of(operands[0])
  partitions = [given[i] if axes[i] == _WHOLE else None for i in order]
  operands = [sharding.laid_out(lax.transpose(x, order), partitions) for x in operands]
  shape = tuple(out_shape[i] for i in order)
  combine: Any = lambda *xs: with_varying.evaluate(reducer, xs)
  for _ in shape:
    combine = api.vmap(combine)

  def step(totals: list[Array], item: tuple[Array, list[Array]]) -> tuple[list[Array], None]:
    is_inside, elements = item
    # What is computed for padding is dropped, and must pass on no NaN in reverse.
    guarded = [_where(is_inside, x, lax.stop_gradient(x)) for x in (*totals, *elements)]
    return [_where(is_inside, new, old) for new, old in zip(combine(*guarded), totals)], None

  def block(totals: list[Array], offsets: Array) -> tuple[list[Array], None]:
    items = api.vmap(lambda offset: _elements(operands, moving, shape, offset))(offsets)
    return loops.scan(step, totals, items, unroll=len(offsets) <= _OPERANDS_PER_BLOCK)[0], None

  totals = [vma.vary(sharding.laid_out(lax.broadcast(x, shape), partitions), vma.of_tree(operands))
            for x in inits]
  offsets = _blocks(math.prod(axis.window for axis in moving), operands[0].shape, shape)
  if len(offsets) == 1:
    totals, _ = block(totals, offsets[0])
  else:
    totals, _ = loops.scan(ad_checkpoint.checkpoint(block, prevent_cse=False), totals, offsets)
  return [sharding.laid_out(lax.transpose(x, np.argsort(order)), given) for x in totals]


def _blocks(window: int, in_shape: core.Shape, out_shape: core.Shape) -> Array:
  """The offsets into a window, a block to a row. The last row may run past the window."""
  length = math.isqrt(window)
  if core.is_constant_shape((*in_shape, *out_shape)):
    length = max(length, _OPERANDS_PER_BLOCK * math.prod(in_shape) // math.prod(out_shape))
  count = math.ceil(window / length)
  length = math.ceil(window / count)
  dtype = utils.int_dtype_for_shape((window, *in_shape), signed=True)
  return lax.iota(dtype, count * length).reshape(count, length)


def _elements(operands: Sequence[Array], moving: Sequence[Axis], shape: core.Shape,
              offset: Array) -> tuple[Array, list[Array]]:
  """The element of each window at one offset, and whether it lies inside the operand."""
  is_inside = offset < math.prod(axis.window for axis in moving)
  indices: list[Array] = []
  for i, axis in reversed(list(enumerate(moving))):
    offset, within = divmod(offset, axis.window)
    along = [n if j == i else 1 for j, n in enumerate(shape[:len(moving)])]
    starts = lax.broadcasted_iota(offset.dtype, along, i) * axis.stride - axis.padding[0]
    index, hole = divmod(starts + within * axis.window_dilation, axis.base_dilation)
    size = operands[0].shape[i]
    is_inside &= (hole == 0) & (index >= 0) & (index < size)
    indices.insert(0, index.clip(0, size - 1))
  is_inside = lax.expand_dims(_broadcast_to(is_inside, shape[:len(moving)]),
                              range(len(moving), len(shape)))
  return is_inside, [x[tuple(indices)] for x in operands]
