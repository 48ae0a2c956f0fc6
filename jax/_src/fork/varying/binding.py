"""Prepares the operands of a primitive that is bound inside `shard_map`.

This module loads with `core.Primitive`, before the ones that do the work can. Every operation of
every program passes through it, so its tests are written out, and not called.
"""

from __future__ import annotations

import functools
import sys
import types
from typing import Any

from jax._src import config, core, mesh, source_info_util
from jax._src.fork.base import hooks, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.varying import constants


def noting_origin(stock: Function) -> Function:
  @functools.wraps(stock)
  def __init__(self: Any, name: str) -> None:
    stock(self, name)
    if not str(sys._getframe(1).f_globals.get("__name__")).startswith("jax."):
      setattr(self, vma.OUTSIDE_JAX, True)
  return __init__


class _InBodies(hooks.Switch):
  """A method that is wrapped under a mesh with manual axes, at half the cost of a Switch."""

  def __init__(self, wrapper: Function, stock: Function):
    functools.update_wrapper(self, stock)
    self._wrapper, self._stock = wrapper, stock

  @property
  def __call__(self) -> Function:
    is_manual = mesh.abstract_mesh_context_manager.value._any_axis_manual
    return self._wrapper if is_manual else self._stock

  def __get__(self, instance: Any, owner: type | None = None) -> Any:
    if instance is None:
      return self
    # A method that is taken outside a body may still be called inside one.
    is_manual = mesh.abstract_mesh_context_manager.value._any_axis_manual
    return types.MethodType(self._wrapper if is_manual else self, instance)


def preparing_operands(stock: Function) -> Function:
  @functools.wraps(stock)
  def bind(self: Any, /, *args: Any, **params: Any) -> Any:
    if (bound := vma.bound_in_body.get()) is not None:
      bound.append((params, source_info_util._source_info_context.context))
    if not self.skip_canonicalization:
      args = (*[constants.brought_in(x)
                if isinstance(aval := getattr(x, "aval", None), core.ShapedArray)
                and aval.sharding.mesh._any_axis_explicit else x for x in args],)
    if config.eager_constant_folding.value and (context := constants.folding(self, args, params)):
      with context:
        return stock(self, *args, **params)
    if hasattr(self, vma.OUTSIDE_JAX) and vma.automatic():
      from jax._src.fork.varying import extensions

      return extensions.bind(stock, self, args, params)
    return stock(self, *args, **params)
  return _InBodies(bind, stock)
