"""Gives `jax.pure_callback` its `vectorized` and `signature` keywords.

Stock JAX hands every unknown keyword to the callback as an operand, and programs
may rely on that. So a keyword is an option only where it can hardly be an operand.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import callback as callback_lib
from jax._src import core, tree_util
from jax._src.sharding import Sharding


def with_broadcasting(stock: Callable[..., Any]) -> Callable[..., Any]:
  @functools.wraps(stock)
  def pure_callback(callback: Callable[..., Any], result_shape_dtypes: Any, *args: Any,
                    sharding: Sharding | None = None, vmap_method: str | None = None,
                    **kwargs: Any) -> Any:
    vectorized, signature = _pop_options(callback, vmap_method, kwargs)
    if not vectorized and signature is None:
      return stock(callback, result_shape_dtypes, *args, sharding=sharding,
                   vmap_method="sequential" if vectorized is False else vmap_method,
                   **kwargs)

    from jax._src.fork.callbacks import layout, rules  # Kept out of `import jax`.

    operands, in_tree = tree_util.tree_flatten((args, kwargs))
    results, out_tree = tree_util.tree_flatten(result_shape_dtypes)
    for result in results:
      callback_lib._check_shape_dtype(result)
    avals = [core.ShapedArray(result.shape, result.dtype) for result in results]
    shapes = [core.typeof(x).shape for x in operands]
    result_shapes = [aval.shape for aval in avals]
    if signature is None:
      plan = layout.infer(shapes, result_shapes)
    else:
      n = len(tree_util.tree_leaves(args))
      plan = layout.from_signature(signature, shapes[:n], len(shapes) - n, result_shapes)
    flat_callback = callback_lib._FlatCallback(callback, in_tree)
    outputs = rules.bind(flat_callback, plan, operands, avals, sharding)
    return tree_util.tree_unflatten(out_tree, outputs)

  return pure_callback


def _pop_options(callback: Callable[..., Any], vmap_method: str | None,
                 kwargs: dict[str, Any]) -> tuple[bool | None, str | None]:
  """Takes `vectorized` and `signature` out of `kwargs`, where they are options."""
  vectorized = signature = None
  if "signature" in kwargs and (isinstance(kwargs["signature"], str)
                                or not _may_take(callback, "signature")):
    signature = kwargs.pop("signature")
    if not isinstance(signature, str | None):
      raise TypeError("pure_callback's signature must be a string such as '(n,k),(k)->(n)', "
                      f"but got {signature!r}.")
  if "vectorized" in kwargs and not _is_for_callback(kwargs["vectorized"], callback, vmap_method):
    if not isinstance(given := kwargs.pop("vectorized"), (bool, np.bool_)):
      raise TypeError(f"pure_callback's vectorized must be True or False, but got {given!r}. To "
                      "pass it on as an operand, give the callback a parameter of that name.")
    vectorized = bool(given)

  if vmap_method is not None and (vectorized, signature) != (None, None):
    option = "vectorized" if signature is None else "signature"
    raise ValueError(
        f"pure_callback got both {option} and vmap_method, and each decides what "
        "happens under vmap. Keep one of them.")
  if signature is not None and vectorized is False:
    raise ValueError(
        "pure_callback got a signature, which asks for one call per batch, and "
        "vectorized=False, which asks for one per element. Keep one of them.")
  return vectorized, signature


def _is_for_callback(vectorized: Any, callback: Callable[..., Any],
                     vmap_method: str | None) -> bool:
  if isinstance(vectorized, bool) and vmap_method is None:
    return _names(callback, "vectorized")
  return not isinstance(vectorized, str) and _may_take(callback, "vectorized")


def _may_take(callback: Callable[..., Any], keyword: str) -> bool:
  if isinstance(callback, np.ufunc):  # Its own `signature` takes no array.
    return False
  parameters = _parameters(callback, follow_wrapped=False)
  return (parameters is None or any(p.kind is p.VAR_KEYWORD for p in parameters)
          or _names(callback, keyword))


def _names(callback: Callable[..., Any], keyword: str) -> bool:
  # A decorator may take the keyword itself, or pass it to the function it wraps.
  return any(p.name == keyword and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
             for follow_wrapped in (False, True)
             for p in _parameters(callback, follow_wrapped) or ())


def _parameters(callback: Callable[..., Any],
                follow_wrapped: bool) -> list[inspect.Parameter] | None:
  try:
    signature = inspect.signature(callback, follow_wrapped=follow_wrapped)
  except (TypeError, ValueError):
    return None
  return list(signature.parameters.values())
