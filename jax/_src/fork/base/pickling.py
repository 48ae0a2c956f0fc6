"""Keeps the fork's own modules out of pickles, so that stock can load them.

cloudpickle copies a function that it cannot import, with the names that it refers to.
So what the fork wraps is stored as its name, or as the call that made it.

  cloudpickle.dumps(jax.nn.log_softmax), cloudpickle.dumps(checkify(f))
"""

from __future__ import annotations

import copyreg
import functools
import pickle
import sys
from collections.abc import Callable
from typing import Any

from jax._src import traceback_util
from jax._src.fork.base.hooks import Function
from jax._src.lib import _jax


def stored_as(remake: Callable[[], Function], function: Function, *, like: Function) -> Function:
  """`function`, with the name and signature of `like`. A pickle of it holds `remake`."""
  stored = functools.wraps(like)(traceback_util.api_boundary(_Remade(function, remake)))
  vars(stored).update(vars(like))  # `__wrapped__` of a shard_map is its body.
  return stored


class _Remade:
  __slots__ = ("_function", "_remake")  # A wrapper would copy a __dict__.

  def __init__(self, function: Function, remake: Callable[[], Function]):
    self._function, self._remake = function, remake

  @property
  def __call__(self) -> Function:  # Leaves no frame, as in `hooks.Switch`.
    return self._function

  def __reduce__(self) -> tuple[Any, ...]:
    return self._remake, ()


def _reduce_jitted(jitted: Any) -> Any:
  module, name = str(jitted.__module__), getattr(jitted, "__name__", "")
  if module.startswith("jax.") and getattr(sys.modules.get(module), name, None) is jitted:
    return name
  return jitted.__reduce_ex__(pickle.DEFAULT_PROTOCOL)

copyreg.pickle(_jax.PjitFunction, _reduce_jitted)
