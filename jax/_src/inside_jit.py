"""Wraps one of JAX's jitted functions from the inside, so that it keeps `lower` and `trace`."""

from __future__ import annotations

from typing import Any

from jax._src.frameless import Function


def inside_its_jit(wrapper: Function, stock: Any, *args: Any) -> Any:
  """`wrapper(stock, *args)`. A jitted function stays one."""
  from jax._src import api  # Not importable yet when callbacks are defined.

  if not (options := getattr(stock, "_jit_info", None)):
    return wrapper(stock, *args)
  jitted = api.jit(wrapper(stock.__wrapped__, *args), static_argnames=options.static_argnames,
                   inline=options.inline)
  jitted.__module__ = stock.__module__
  return jitted
