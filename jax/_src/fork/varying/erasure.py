"""Runs an equation at the types that it was traced with, on more varying values.

Some primitives fix their operand types in their parameters, and cannot be retyped.
The casts here hide axes from them and put the axes back. All are the identity on
each device, and differ only in their transposes.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any, Literal

from jax._src import core
from jax._src.fork.base import vma
from jax._src.interpreters import ad, batching, mlir

# "hide" and "restore" are each other's transposes, so cotangents stay on their
# devices. "share" is for a value that is equal on all devices: each gets an equal
# share of the cotangent.
Mode = Literal["hide", "restore", "share"]

retag_p = core.Primitive("retag_varying")


def retag(x: Any, axes: vma.Axes, mode: Mode) -> Any:
  if not axes or not isinstance(core.typeof(x), core.ShapedArray):
    return x
  return retag_p.bind(x, axes=vma.ordered(axes), mode=mode)


def share(total: Any, axes: vma.Axes) -> Any:
  """Splits a replicated value into equal parts, whose psum over `axes` it is."""
  if not axes:
    return total
  return vma.vary(total / math.prod(map(core.get_axis_env().axis_size, axes)), axes)


@retag_p.def_abstract_eval
def _abstract_eval(aval: core.ShapedArray, *, axes: tuple[Hashable, ...],
                   mode: Mode) -> core.ShapedArray:
  if mode == "restore":
    return vma.vary_type(aval, frozenset(axes))
  return aval.update(manual_axis_type=aval.mat.update(varying=aval.mat.varying - set(axes)))


def _transpose(cotangent: Any, _: Any, *, axes: tuple[Hashable, ...], mode: Mode) -> list[Any]:
  if mode == "share":
    return [share(cotangent, frozenset(axes))]
  return [retag(cotangent, frozenset(axes), "hide" if mode == "restore" else "restore")]

ad.deflinear2(retag_p, _transpose)
batching.defvectorized(retag_p)
mlir.register_lowering(retag_p, lambda ctx, x, **params: [x])
