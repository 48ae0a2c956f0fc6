"""Prepares the operands of a primitive that is bound inside `shard_map`.

This module loads with `core.Primitive`, before the ones that do the work can.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

from jax._src import config, mesh
from jax._src.fork.base import hooks, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.varying import constants


def noting_origin(stock: Function) -> Function:
  @functools.wraps(stock)
  def __init__(self: Any, name: str) -> None:
    stock(self, name)
    if not hooks.is_in_jax(sys._getframe(1)):
      setattr(self, vma.OUTSIDE_JAX, True)
  return __init__


def _is_manual() -> bool:
  return mesh.get_abstract_mesh()._any_axis_manual


def preparing_operands(stock: Function) -> Function:
  @functools.wraps(stock)
  def bind(self: Any, /, *args: Any, **params: Any) -> Any:
    if not self.skip_canonicalization:
      args = tuple(map(constants.brought_in, args))
    if config.eager_constant_folding.value and (context := constants.folding(self, args, params)):
      with context:
        return stock(self, *args, **params)
    if vma.is_outside_jax(self) and vma.automatic():
      from jax._src.fork.varying import extensions

      return extensions.bind(stock, self, args, params)
    return stock(self, *args, **params)
  return hooks.Switch(_is_manual, bind, stock)
