"""Splits a callback's axes into those that broadcast and those that it consumes.

As in a NumPy gufunc, an array has loop axes, which broadcast from the right,
then core axes. Each vmap adds a batch axis in front of the loop axes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from jax._src import core, traceback_util

traceback_util.register_exclusion(__file__)

Shapes = Sequence[core.Shape]


@dataclasses.dataclass(frozen=True)
class Layout:
  """The `vmap_method` parameter of a callback that broadcasts."""

  # One for each operand. None marks a keyword operand that a signature leaves out.
  core_ranks: tuple[int | None, ...]
  loop_rank: int
  batch_rank: int = 0
  # The operand and result shapes, if they leave open how the operands align.
  ambiguous: tuple[Shapes, Shapes] | None = dataclasses.field(default=None, repr=False)


def infer(operands: Shapes, results: Shapes) -> Layout:
  """The layout for `vectorized=True`, where only shapes can tell."""
  shape = _broadcast(operands)
  if shape is not None and all(core.definitely_equal_shape(r, shape) for r in results):
    return Layout((0,) * len(operands), len(shape))
  # Not elementwise. Batch axes go in front, which is right for equal ranks only.
  return Layout(tuple(map(len, operands)), 0,
                ambiguous=(tuple(operands), tuple(results)))


def from_signature(signature: str, positional: Shapes, num_keywords: int,
                   results: Shapes) -> Layout:
  """The layout for `signature=`, which must agree with the shapes."""
  # Imported late: jax.numpy does not exist yet when callbacks are defined.
  from jax._src.numpy.vectorize import _parse_gufunc_signature

  def mismatch(problem: str) -> ValueError:
    return ValueError(f"pure_callback with signature={signature!r}: {problem}.")

  try:
    operand_dims, result_dims = _parse_gufunc_signature("".join(signature.split()))
  except ValueError:
    raise mismatch("not a valid signature. Name the core dimensions of each "
                   "operand and result, as in '(n,k),(k)->(n)'") from None

  sizes: dict[str, core.DimSize] = {}

  def loop_shapes(noun: str, dims: Sequence[Sequence[str]], shapes: Shapes) -> Shapes:
    if len(dims) != len(shapes):
      raise mismatch(
          f"it describes {len(dims)}, but the call has {len(shapes)} "
          f"{noun}{'' if len(shapes) == 1 else 's'}. Each leaf of a pytree counts, "
          "and keyword operands do not")
    loops = []
    for names, shape in zip(dims, shapes):
      split = len(shape) - len(names)
      if split < 0:
        raise mismatch(f"the {noun} of shape {shape} has too few axes for the core "
                       f"dimensions ({','.join(names)})")
      for name, size in zip(names, shape[split:]):
        known = sizes.setdefault(name, int(name) if name.isdecimal() else size)
        if not core.definitely_equal(known, size):
          raise mismatch(f"dimension {name!r} has size {known}, but {size} in the "
                         f"{noun} of shape {shape}. Core dimensions do not broadcast")
      loops.append(shape[:split])
    return loops

  operand_loops = loop_shapes("operand", operand_dims, positional)
  result_loops = loop_shapes("result", result_dims, results)
  if (loop := _broadcast(operand_loops)) is None:
    raise mismatch(f"the operands' loop dimensions {operand_loops} do not broadcast")
  for shape, result_loop in zip(results, result_loops):
    if not core.definitely_equal_shape(result_loop, loop):
      raise mismatch(
          f"the result of shape {shape} has loop dimensions {result_loop}, but the "
          f"operands' broadcast to {loop}. Correct result_shape_dtypes")
  return Layout((*map(len, operand_dims), *[None] * num_keywords), len(loop))


def _broadcast(shapes: Shapes) -> core.Shape | None:
  from jax._src.lax import lax  # Imported late, as above.

  try:
    return lax.broadcast_shapes((), *map(tuple, shapes))
  except ValueError:
    return None
