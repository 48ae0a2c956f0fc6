"""Derivatives of elementwise functions, in any mode and to any order.

Invariant: the tangent of the result is a sum of `tangent * slope`, and each slope is
found in forward mode. So reverse mode passes through loops and keeps no tape of
them, and a slope that `where` discards never meets a zero cotangent:

  jax.grad(pointwise(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0.)))(-1.)  # 0
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import api, lax
from jax._src.ad_util import SymbolicZero
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.numerics.kernels.selection import where
from jax._src.typing import Array

Formula = Callable[..., Array]


def pointwise(f: Formula, *slopes: Formula | None) -> Formula:
  """Gives `f` a derivative rule. `slopes[i](answer, *args)` is a known slope in argument i."""
  @custom_jvp
  def differentiable(*args: Array) -> Array:
    # Under vmap, a value that ignores an argument would lack the batch axis of its tangent.
    answer = f(*args)
    for arg in args:
      answer = where(False, lax.convert_element_type(arg, answer.dtype), answer)
    return answer

  def slope(i: int, answer: Array, args: Sequence[Array]) -> Array:
    known = slopes[i] if i < len(slopes) else None
    return known(answer, *args) if known else derivative(f, i)(*args)

  @functools.partial(differentiable.defjvp, symbolic_zeros=True)
  def rule(args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
    answer = differentiable(*args)
    terms = [tangent * slope(i, answer, args) for i, tangent in enumerate(tangents)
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
