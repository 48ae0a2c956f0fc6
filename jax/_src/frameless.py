"""A wrapper that leaves no frame in the stack while it has nothing to do.

Transformations nest, so each frame around a user's function is paid many times over.
Upstream's tests count them.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


class Switch:
  """Calls `wrapper` while `applies()` is true, and otherwise `stock`."""

  def __init__(self, applies: Callable[[], bool], wrapper: Function, stock: Function):
    functools.update_wrapper(self, stock)
    self._applies, self._wrapper, self._stock = applies, wrapper, stock

  @property
  def __call__(self) -> Function:  # A property has returned by the time of the call.
    return self._wrapper if self._applies() else self._stock

  def __get__(self, instance: Any, owner: type | None = None) -> Any:
    return self if instance is None else types.MethodType(self, instance)

  def __reduce__(self) -> str:
    return vars(self)["__qualname__"]  # Pickled by name, as a function is.
