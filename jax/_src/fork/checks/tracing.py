"""Tells JAX's own functions that the program is being traced for checkify.

Some of what checkify must know is gone from an ordinary jaxpr: which lanes of a
batched branch are idle, and whether an index came with a `mode=`. It is kept only
under this flag, so a program that is not checked traces exactly as on stock.
"""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from jax._src import config, core, effects, util
from jax._src.fork.base import pickling, structure


class Checks(enum.IntEnum):
  NONE = 0
  USER = 1
  AUTOMATIC = 2

# In the trace context, because traces are cached.
checks = config.State[Checks]("traced_for_checkify", Checks.NONE, "Internal to checkify.",
                              include_in_trace_context=True)


class Unlocated:
  """Among the enabled checks, which key every cache, it stands for `locate=False`."""


@util.weakref_lru_cache
def has_user_checks(jaxpr: core.Jaxpr) -> bool:
  """Some calls, such as composite and kernels, keep the effects of their checks to themselves."""
  return any(isinstance(effect, effects.ErrorEffect) for effect in jaxpr.effects) or any(
      has_user_checks(inner) for eqn in jaxpr.eqns for inner in structure.jaxprs_in(eqn.params)
      if not is_kernel(eqn.primitive) or eqn.params["interpret"] is True)


def is_kernel(primitive: core.Primitive) -> bool:
  return primitive.name == "pallas_call"  # Pallas is loaded only by programs that use it.


def level(enabled: Collection[Any]) -> Checks:
  from jax._src import checkify  # It is loaded only by programs that use it.

  return Checks.USER if checkify.user_checks.issuperset(enabled) else Checks.AUTOMATIC


def for_checks(enabled: Collection[Any]) -> Any:
  """A context in which to trace a function that will get the `enabled` checks."""
  return checks(max(checks.value, level(enabled)))


def _categories(errors: Any) -> frozenset[Any]:
  """The union of the checks in `errors`, which may hold further collections."""
  from jax._src import checkify  # It is loaded only by programs that use it.

  if isinstance(errors, type) and issubclass(errors, checkify.JaxException):
    return frozenset({errors})
  if isinstance(errors, Iterable) and not (isinstance(errors, (str, bytes))
                                           or getattr(errors, "shape", None) == ()):
    return frozenset().union(*map(_categories, errors))
  raise TypeError(f"checkify's `errors` must be a set of checks, but {errors!r} is no check. Use "
                  "the sets of jax.experimental.checkify, as in "
                  "`errors=checkify.nan_checks | checkify.user_checks`.")


def announcing(stock: Callable[..., Any]) -> Callable[..., Any]:
  default = inspect.signature(stock).parameters["errors"].default

  @functools.wraps(stock)
  def checkify(f: Callable[..., Any], errors: Collection[Any] = default, *,
               locate: bool = True) -> Any:
    errors = _categories(errors)
    if not isinstance(locate, (bool, np.bool_)):
      raise TypeError(f"checkify's `locate` must be True or False, but got {locate!r}.")
    is_cheap = not locate and level(errors) == Checks.AUTOMATIC

    def announced(*args: Any, **kwargs: Any) -> Any:
      with for_checks(errors):
        return f(*args, **kwargs)

    # For the function's name in messages. Its attributes stay its own.
    vars(announced)["__wrapped__"] = f  # Reads nothing from `f`, which may be half unpickled.
    checked = stock(announced, errors | {Unlocated} if is_cheap else errors)
    options = dict(locate=False) if is_cheap else {}  # Stock can load a pickle without it.
    return pickling.stored_as(functools.partial(checkify, f, errors, **options), checked,
                              like=stock(f, errors))

  signature = inspect.signature(stock)
  vars(checkify)["__signature__"] = signature.replace(parameters=[
      *signature.parameters.values(),
      inspect.Parameter("locate", inspect.Parameter.KEYWORD_ONLY, default=True, annotation="bool")])
  return checkify
