"""Ways to put a formula of ours behind one of upstream's definitions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from jax._src import api
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.numerics.kernels.pointwise import Formula, pointwise, public
from jax._src.numpy.util import promote_args_inexact
from jax._src.typing import Array, ArrayLike


def in_place_of(stock: Formula, formula: Formula, **options: Any) -> Formula:
  """The elementwise `formula`, compiled, under the name, signature and docstring of `stock`."""
  compiled = public(stock.__name__, formula, **options)

  @functools.wraps(stock, updated=())
  def guarded(*args: ArrayLike, **kwargs: ArrayLike) -> Array:
    if kwargs or len(args) != len(signature.parameters):
      args = signature.bind(*args, **kwargs).args
    return compiled(*args)

  signature = inspect.signature(stock)
  return guarded


def compiled_with_slope(stock: Formula, slope: Formula) -> Formula:
  """The value of `stock`, in its own precision, with the slope `slope(answer, x)`."""
  formula = api.jit(pointwise(stock, slope))  # sparsify cannot pass a bare custom_jvp.
  return functools.wraps(stock)(lambda x: formula(*promote_args_inexact(stock.__name__, x)))


def with_stock_rule(stock: custom_jvp[Any], fun: Callable[..., Any]) -> custom_jvp[Any]:
  """`fun` for the value, and the derivative rule of `stock`."""
  guarded = custom_jvp(functools.wraps(stock.fun)(fun), nondiff_argnums=stock.nondiff_argnums)
  guarded.defjvp(stock.jvp, symbolic_zeros=stock.symbolic_zeros)  # type: ignore[arg-type]
  return guarded


class Redefinable(custom_jvp[Array]):
  """For a name that is a `custom_jvp` on stock, where a program may call its `defjvp`.

  Until then it is just `fun`, which has derivatives of its own.
  """

  def __call__(self, *args: Any, **kwargs: Any) -> Array:
    return super().__call__(*args, **kwargs) if self.jvp else self.fun(*args, **kwargs)

  def __reduce__(self) -> str:
    return self.fun.__qualname__  # Pickled by name, as a function is.
