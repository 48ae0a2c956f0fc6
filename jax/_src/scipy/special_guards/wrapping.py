"""Ways to put a formula of ours behind one of upstream's definitions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from jax._src import traceback_util
from jax._src.custom_derivatives import custom_jvp
from jax._src.scipy.kernels.pointwise import Formula, public
from jax._src.typing import Array, ArrayLike

traceback_util.register_exclusion(__file__)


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


def with_stock_rule(stock: custom_jvp[Any], fun: Callable[..., Any]) -> custom_jvp[Any]:
  """`fun` for the value, and the derivative rule of `stock`."""
  guarded = custom_jvp(functools.wraps(stock.fun)(fun), nondiff_argnums=stock.nondiff_argnums)
  guarded.defjvp(stock.jvp, symbolic_zeros=stock.symbolic_zeros)  # type: ignore[arg-type]
  return guarded
