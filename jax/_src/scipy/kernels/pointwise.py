"""Derivatives of elementwise functions, in any mode and to any order.

Invariant: the tangent of the result is a sum of `tangent * slope`, and each slope is
found in forward mode. So reverse mode passes through loops and keeps no tape of
them, and a slope that `where` discards never meets a zero cotangent:

  jax.grad(pointwise(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0.)))(-1.)  # 0
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from jax._src import api, core, dtypes, lax, traceback_util
from jax._src.ad_util import SymbolicZero
from jax._src.custom_derivatives import custom_jvp
from jax._src.lax.alike import sharded_alike
from jax._src.numpy.util import promote_args_inexact
from jax._src.scipy.kernels.selection import where
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)

Formula = Callable[..., Array]


def pointwise(f: Formula, *slopes: Formula | Literal["chain rule"] | None) -> Formula:
  """Gives `f` a derivative rule. `slopes[i](answer, *args)` is a known slope in argument i.

  "chain rule" leaves that argument to JAX, for a slope that can overflow before its product
  with a cotangent does.
  """
  @custom_jvp
  def differentiable(*args: Array) -> Array:
    # Under vmap, a value that ignores an argument would lack the batch axis of its tangent.
    answer = f(*args)
    for arg in args:
      answer = where(False, lax.convert_element_type(arg, answer.dtype), answer)
    return answer

  def term(i: int, tangent: Array, answer: Array, args: Sequence[Array]) -> Array:
    known = slopes[i] if i < len(slopes) else None
    if isinstance(known, str):
      return api.jvp(lambda x: f(*args[:i], x, *args[i + 1:]), (args[i],), (tangent,))[1]
    return tangent * (known(answer, *args) if known else derivative(f, i)(*args))

  @functools.partial(differentiable.defjvp, symbolic_zeros=True)
  def rule(args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
    answer = differentiable(*args)
    terms = [term(i, tangent, answer, args) for i, tangent in enumerate(tangents)
             if not isinstance(tangent, SymbolicZero)]
    return answer, functools.reduce(lax.add, terms)

  return differentiable


@functools.cache
def derivative(f: Formula, i: int) -> Formula:
  """The slope of the elementwise `f` in its argument `i`."""
  @api.jit
  def slope(*args: Array) -> Array:
    vary = lambda x: f(*args[:i], x, *args[i + 1:])
    return api.jvp(vary, (args[i],), (lax.full_like(args[i], 1),))[1]

  return pointwise(slope)


def _divide(x: Array, y: Array) -> Array:
  return x / y


# The slope of a plain division holds y ** -2, which overflows long before the answer.
# XLA would make that of answer / y too.
quotient: Formula = pointwise(
    _divide,
    lambda answer, x, y: quotient(lax.full_like(answer, 1), y),
    lambda answer, x, y: -answer * quotient(lax.full_like(y, 1), y))


def with_value(value: Array | float, like: Array) -> Array:
  """`value`, with the derivatives of the finite `like`."""
  return lax.stop_gradient(value) + (like - lax.stop_gradient(like))


def public(name: str, f: Formula, *, on_complex: Formula | None = None,
           strong: bool = False) -> Formula:
  """Compiles the elementwise `f` for callers who pass anything array-like.

  Arguments are promoted to one dtype, which is the result's. `f` runs in float32 at least.
  The result is weakly typed if they all are, unless it is `strong` as it is in stock.
  """
  def run(*given: ArrayLike) -> Array:
    args = sharded_alike(*promote_args_inexact(name, *given))
    dtype, weak = args[0].dtype, not strong and all(map(dtypes.is_weakly_typed, args))
    if dtypes.issubdtype(dtype, np.complexfloating):
      if on_complex is None:
        raise ValueError(f"{name} does not support complex-valued inputs. Pass real arrays.")
      return on_complex(*args)
    wide = np.float64 if dtype == np.float64 else np.float32
    result = f(*(lax.convert_element_type(arg, wide) for arg in args))
    return lax.lax._convert_element_type(result, dtype, weak_type=weak)

  run.__name__ = run.__qualname__ = name
  compiled = api.jit(run)

  def call(*args: ArrayLike) -> Array:
    return compiled(*(args if all(map(_passes_jit, args)) else promote_args_inexact(name, *args)))

  return call


def _passes_jit(arg: object) -> bool:
  """Promotion is far cheaper inside jit, but jit would narrow a 64-bit integer first."""
  if isinstance(arg, int):
    return abs(arg) < 2 ** 31
  if isinstance(arg, (np.ndarray, np.generic)):
    return arg.dtype.kind == "f" or arg.dtype == np.int32
  return isinstance(arg, (float, core.Tracer, Array))
