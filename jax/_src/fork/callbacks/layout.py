"""Splits a callback's axes into those that broadcast and those that it consumes.

As in a NumPy gufunc, an array has loop axes, which broadcast from the right,
then core axes. Each vmap adds a batch axis in front of the loop axes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from jax._src import core
from jax._src.fork.callbacks import signatures
from jax._src.fork.callbacks.signatures import Dims

Shapes = Sequence[core.Shape]
Axes = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Layout:
  """The `vmap_method` parameter of a callback that broadcasts."""

  # One for each operand. None marks a keyword operand that a signature leaves out.
  core_ranks: tuple[int | None, ...]
  loop_rank: int
  batch_rank: int = 0
  # The operand and result shapes, if they leave open how the operands align.
  ambiguous: tuple[Shapes, Shapes] | None = dataclasses.field(default=None, repr=False)
  # For each operand and each result, where the optional dimensions that it lacks would be,
  # counted from the end. `core_ranks` includes them.
  absent: tuple[tuple[Axes, ...], tuple[Axes, ...]] | None = None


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
  def mismatch(problem: str) -> ValueError:
    return ValueError(f"pure_callback with signature={signature!r}: {problem}.")

  try:
    operand_dims, result_dims = signatures.parse(signature)
  except ValueError as error:
    raise mismatch(str(error)) from None

  sizes: dict[str, core.DimSize] = {}
  absent: set[str] = set()

  def present(dims: Dims) -> Dims:
    return tuple(dim for dim in dims if dim not in absent)

  def loop_shapes(noun: str, dims: Sequence[Dims], shapes: Shapes, loop_rank: int = 0) -> Shapes:
    if len(dims) != len(shapes):
      raise mismatch(
          f"it describes {len(dims)}, but the call has {len(shapes)} "
          f"{noun}{'' if len(shapes) == 1 else 's'}. Each leaf of a pytree counts, "
          "and keyword operands do not")
    # As in NumPy, an array with too few axes gives up optional dimensions from the left.
    for names, shape in zip(dims, shapes):
      for name in filter(signatures.is_optional, names):
        if name not in sizes and len(shape) < loop_rank + len(present(names)):
          absent.add(name)
    loops = []
    for names, shape in zip(map(present, dims), shapes):
      split = len(shape) - len(names)
      if split < 0:
        raise mismatch(f"the {noun} of shape {shape} has too few axes for the core "
                       f"dimensions ({','.join(names)})")
      for name, size in zip(names, shape[split:]):
        fixed = signatures.fixed_size(name)
        known = sizes.setdefault(name, size if fixed is None else fixed)
        if not core.definitely_equal(known, size):
          raise mismatch(f"dimension {name!r} has size {known}, but {size} in the "
                         f"{noun} of shape {shape}. Core dimensions do not broadcast")
      loops.append(shape[:split])
    return loops

  operand_loops = loop_shapes("operand", operand_dims, positional)
  if (loop := _broadcast(operand_loops)) is None:
    raise mismatch(f"the operands' loop dimensions {operand_loops} do not broadcast")
  result_loops = loop_shapes("result", result_dims, results, len(loop))
  for shape, result_loop in zip(results, result_loops):
    if not core.definitely_equal_shape(result_loop, loop):
      raise mismatch(
          f"the result of shape {shape} has loop dimensions {result_loop}, but the "
          f"operands' broadcast to {loop}. Correct result_shape_dtypes")

  def gaps(dims: Sequence[Dims]) -> tuple[Axes, ...]:
    return tuple(tuple(i - len(names) for i, name in enumerate(names) if name in absent)
                 for names in dims)

  return Layout((*map(len, operand_dims), *[None] * num_keywords), len(loop), absent=(
      gaps([*operand_dims, *[()] * num_keywords]), gaps(result_dims)) if absent else None)


def _broadcast(shapes: Shapes) -> core.Shape | None:
  from jax._src.lax import lax  # Not importable yet when callbacks are defined.

  try:
    return lax.broadcast_shapes((), *map(tuple, shapes))
  except ValueError:
    return None
