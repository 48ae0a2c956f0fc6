"""Results vary over every axis that an operand does.

Stock types these as replicated, so the cotangent of `w` is never summed in

  w * jax.pure_callback(np.sin, shape, varying_x)
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import core, tree_util
from jax._src.fork.base import pickling, vma
from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.fork.varying import fallback


def _like_operands(name: str, results: Any, operands: Any) -> Any:
  if not vma.automatic():
    return results
  axes = vma.of_tree(operands)
  unsound = any(axes - vma.of(y) for y in tree_util.tree_leaves(results))
  if not (unsound and fallback.use_sound_type(name)):
    return results
  with fallback.marking(name):
    return vma.vary_tree(results, axes)


def varying_callback(stock: Function) -> Function:
  @functools.wraps(stock)
  def wrapper(callback: Function, result_shape_dtypes: Any, *args: Any, **kwargs: Any) -> Any:
    results = stock(callback, result_shape_dtypes, *args, **kwargs)
    return _like_operands(stock.__name__, results, (args, kwargs))
  return wrapper


def varying_ffi_call(stock: Function) -> Function:
  @functools.wraps(stock)
  def ffi_call(target_name: str, result_shape_dtypes: Any, **options: Any) -> Function:
    call = stock(target_name, result_shape_dtypes, **options)
    # A foreign function may be a collective, so a declared type is believed.
    declared = [isinstance(result, core.ShapeDtypeStruct) and result.manual_axis_type is not None
                for result in tree_util.tree_leaves(result_shape_dtypes)]

    def wrapped(*args: Any, **kwargs: Any) -> Any:
      results, tree = tree_util.tree_flatten(call(*args, **kwargs))
      return tree_util.tree_unflatten(tree, [
          y if believed else _like_operands("ffi_call", y, args)
          for y, believed in zip(results, declared)])

    remake = functools.partial(ffi_call, target_name, result_shape_dtypes, **options)
    return pickling.stored_as(remake, wrapped, like=call)
  return ffi_call


def varying_ldexp(stock: Function) -> Function:
  def wrap(stock: Function) -> Function:
    @functools.wraps(stock)
    def ldexp(x1: Any, x2: Any, /) -> Any:
      x1 = _like_operands("ldexp", x1, x2)
      if vma.automatic() and vma.of(x2) <= vma.of(x1):
        x2 = vma.vary(x2, vma.of(x1))
      return stock(x1, x2)
    return ldexp
  return inside_its_jit(wrap, stock)
