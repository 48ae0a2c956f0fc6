"""A float16 result that fits is not lost to a square, a sum or a count that does not.

  jnp.linalg.norm(jnp.array([300, 400], jnp.float16))  # 500; stock's is inf

Such functions work in float32, as `mean` and `var` do. Other dtypes run stock's code, and so do
`softmax` and its kin over an axis too short to overflow.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jax._src import core, dtypes, tree_util, util
from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.lax import lax

_LARGEST = float(np.finfo(np.float16).max)
# The parameters that take part in the arithmetic.
_OPERANDS = {"a", "m", "x", "y", "weights", "aweights", "mean", "variance", "epsilon"}

Arguments = Mapping[str, Any]


def _is_half(x: Any) -> bool:
  return getattr(x, "dtype", None) == np.float16


def _sets_another_dtype(x: Any) -> bool:
  return (hasattr(x, "dtype") and dtypes.issubdtype(x.dtype, np.inexact) and not _is_half(x)
          and not (dtypes.is_weakly_typed(x) and dtypes.issubdtype(x.dtype, np.floating)))


def _terms(x: Any, axis: Any) -> float:
  """How many elements a reduction over `axis` adds up."""
  try:
    count = math.prod(x.shape[i] for i in util.canonicalize_axis_tuple(axis, x.ndim))
  except (TypeError, ValueError):
    return 0  # Stock knows what to do with a named or an invalid axis.
  return count if core.is_constant_dim(count) else math.inf


def _widened(stock: Function, may_overflow: Callable[[Any, Arguments], bool]) -> Function:
  signature = inspect.signature(stock)
  first = next(iter(signature.parameters))

  @functools.wraps(stock)
  def widened(*args: Any, **kwargs: Any) -> Any:
    if not _is_half(x := args[0] if args else kwargs.get(first)):
      return stock(*args, **kwargs)
    call = signature.bind(*args, **kwargs)
    call.apply_defaults()
    given = call.arguments
    operands = [name for name in given if name in _OPERANDS]
    if (given.get("dtype") is not None or not may_overflow(x, given)
        or any(_sets_another_dtype(given[name]) for name in operands)):
      return stock(*args, **kwargs)
    given.update({name: lax.convert_element_type(given[name], np.float32)
                  for name in operands if _is_half(given[name])})
    return tree_util.tree_map(lambda y: lax.convert_element_type(y, np.float16),
                              stock(*call.args, **call.kwargs))
  return widened


def in_float32(stock: Function) -> Function:
  return inside_its_jit(_widened, stock, lambda x, given: True)


def long_sums_in_float32(stock: Function) -> Function:
  """For sums of terms up to 1. Weights are left out: their slopes are capped to fit their dtype."""
  return inside_its_jit(
      _widened, stock,
      lambda x, given: given.get("b") is None and _terms(x, given["axis"]) > _LARGEST)
