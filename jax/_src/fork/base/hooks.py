"""Ways to wrap one of upstream's functions, so that callers cannot tell that it is wrapped."""

from __future__ import annotations

import functools
import os
import types
import warnings
from collections.abc import Callable
from typing import Any

from jax._src import config

Function = Callable[..., Any]

JAX_FOLDER = os.path.dirname(os.path.dirname(config.__file__)) + os.sep


class Switch:
  """Calls `wrapper` while `applies()` is true, and otherwise `stock`, and leaves no frame.

  Transformations nest, so each frame around a user's function is paid many times over.
  Upstream's tests count them.
  """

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


def inside_its_jit(wrapper: Function, stock: Any, *args: Any) -> Any:
  """`wrapper(stock, *args)`. A jitted function stays one, and keeps `lower` and `trace`."""
  from jax._src import api  # Not importable yet when callbacks are defined.

  if not (options := getattr(stock, "_jit_info", None)):
    return wrapper(stock, *args)
  jitted = api.jit(wrapper(stock.__wrapped__, *args), static_argnames=options.static_argnames,
                   inline=options.inline)
  jitted.__module__ = stock.__module__
  return jitted


def warn(message: str) -> None:
  """Warns at the line that called JAX, however many wrappers lie between."""
  warnings.warn(message, skip_file_prefixes=(JAX_FOLDER,))
