"""`xlogy` and `xlog1py`, without a NaN at x = 0.

At x = 0 both are 0 whatever y is. Selecting that 0 after taking the logarithm is
too late: a NaN has been made, and the slope in y is 0 / 0.

  jax.grad(xlogy, argnums=1)(0., 0.)  # 0
"""

import functools
import operator
from typing import Any

import numpy as np
from jax._src import dtypes, lax
from jax._src import numpy as jnp
from jax._src.ad_util import SymbolicZero
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.numerics.kernels.elementary import largest
from jax._src.fork.numerics.kernels.pointwise import Formula
from jax._src.fork.numerics.kernels.selection import nan_where, where
from jax._src.fork.numerics.kernels.wrapping import Redefinable
from jax._src.numpy.util import promote_args_inexact
from jax._src.typing import Array, ArrayLike


def xlogy_flat_at_zero(stock: custom_jvp[Array]) -> Formula:
  return _flat_at_zero(stock.fun, log=lax.log, log_argument=lambda y: y)


def xlog1py_flat_at_zero(stock: custom_jvp[Array]) -> Formula:
  return _flat_at_zero(stock.fun, log=lax.log1p, log_argument=lambda y: 1 + y)


def _flat_at_zero(original: Formula, log: Formula, log_argument: Formula) -> Formula:
  @custom_jvp
  @functools.wraps(original)
  def product(x: Array, y: Array) -> Array:
    # The logarithm is taken at y's own shape, which is often a scalar's.
    negative = not dtypes.issubdtype(y.dtype, np.complexfloating) and log_argument(y) < 0
    log_y = nan_where(negative & (x != 0), log(where(negative, 1, y)))
    return x * where((x == 0) & ~jnp.isnan(y), 0, log_y)

  # With a symbolic zero for x, log(y) is never taken, so it cannot be 0 * -inf.
  @functools.partial(product.defjvp, symbolic_zeros=True)
  def product_jvp(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    x, y = primals

    def in_y(t: Array) -> Array:
      # x / y alone could overflow, and then make a NaN of a zero cotangent.
      size = jnp.clip(jnp.abs(lax.stop_gradient(x)), 1, largest(x) ** .75).astype(x.dtype)
      return (t * size) * _ratio(1, x * (1 / size), log_argument(y))

    return product(x, y), _total(tangents, lambda t: t * log(y), in_y)

  @functools.wraps(original)
  def promoted(x: ArrayLike, y: ArrayLike) -> Array:
    x, y = promote_args_inexact(original.__name__, x, y)
    weak = dtypes.is_weakly_typed(x) and dtypes.is_weakly_typed(y)
    return lax.lax._convert_element_type(product(x, y), x.dtype, weak_type=weak)

  return Redefinable(promoted)


@functools.partial(custom_jvp, nondiff_argnums=(0,))
def _ratio(n: int, x: Array, y: Array) -> Array:
  """x / y ** n, and 0 at x = 0, as are all its derivatives in y."""
  return _divide(n, x, where((x == 0) & ~jnp.isnan(y), 1, y))


@functools.partial(_ratio.defjvp, symbolic_zeros=True)
def _ratio_jvp(n: int, primals: tuple[Array, Array],
               tangents: tuple[Any, Any]) -> tuple[Array, Array]:
  x, y = primals
  return _ratio(n, x, y), _total(tangents, lambda t: _divide(n, t, y),
                                 lambda t: t * (-n * _ratio(n + 1, x, y)))


def _divide(n: int, x: Array, y: Array) -> Array:
  # y ** n could underflow where the quotient is fine, and XLA would make that of x / y / y.
  return functools.reduce(operator.mul, [1 / y for _ in range(n - 1)], x / y)


def _total(tangents: tuple[Any, Any], *partials: Formula) -> Array:
  """Sums the partial derivatives of the arguments that are perturbed."""
  return functools.reduce(lax.add, [partial(t) for partial, t in zip(partials, tangents)
                                    if not isinstance(t, SymbolicZero)])
