"""Makes a public function of a formula, under a new name or one of upstream's."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import api, core, dtypes, lax
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.numerics.kernels.pointwise import Formula, pointwise
from jax._src.fork.numerics.shardings import sharded_alike
from jax._src.numpy.util import promote_args_inexact
from jax._src.typing import Array, ArrayLike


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


def in_place_of(stock: Formula, formula: Formula, **options: Any) -> Formula:
  """The elementwise `formula`, compiled, under the name, signature and docstring of `stock`."""
  compiled = public(stock.__name__, formula, **options)

  @functools.wraps(stock, updated=())
  def wrapper(*args: ArrayLike, **kwargs: ArrayLike) -> Array:
    if kwargs or len(args) != len(signature.parameters):
      args = signature.bind(*args, **kwargs).args
    return compiled(*args)

  signature = inspect.signature(stock)
  return wrapper


def compiled_with_slope(stock: Formula, slope: Formula) -> Formula:
  """The value of `stock`, in its own precision, with the slope `slope(answer, x)`."""
  formula = api.jit(pointwise(stock, slope))  # sparsify cannot pass a bare custom_jvp.
  return functools.wraps(stock)(lambda x: formula(*promote_args_inexact(stock.__name__, x)))


def with_stock_rule(stock: custom_jvp[Any], fun: Callable[..., Any]) -> custom_jvp[Any]:
  """`fun` for the value, and the derivative rule of `stock`."""
  wrapper = custom_jvp(functools.wraps(stock.fun)(fun), nondiff_argnums=stock.nondiff_argnums)
  wrapper.defjvp(stock.jvp, symbolic_zeros=stock.symbolic_zeros)  # type: ignore[arg-type]
  return wrapper


class Redefinable(custom_jvp[Array]):
  """For a name that is a `custom_jvp` on stock, where a program may call its `defjvp`.

  Until then it is just `fun`, which has derivatives of its own.
  """

  def __call__(self, *args: Any, **kwargs: Any) -> Array:
    return super().__call__(*args, **kwargs) if self.jvp else self.fun(*args, **kwargs)

  def __reduce__(self) -> str:
    return self.fun.__qualname__  # Pickled by name, as a function is.
