"""Products in which zero wins. Wherever the ordinary product is no NaN, they equal it.

They are traced at lowering, so no transformation sees their selects and branches:
`where(t == 0, 0, t * r)` would have the wrong derivative in t, and under vmap a
branch would run always.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import core, dtypes, lax
from jax._src import numpy as jnp
from jax._src.lax import lax as lax_internal
from jax._src.typing import Array


def _zero_where(mask: Array, x: Array) -> Array:
  return jnp.where(mask, lax.full_like(x, 0), x)


def _either_is_zero(x: Array, y: Array) -> Array:
  return (x == 0) | (y == 0)


def _mended(out: Array, exact: Callable[[], Array]) -> Array:
  """`out`, unless it holds a NaN. The test costs one pass over it."""
  return lax.cond(jnp.any(jnp.isnan(out)), exact, lambda: out)


def mul(x: Array, y: Array, **params: Any) -> Array:
  return _zero_where(_either_is_zero(x, y), lax.mul(x, y, **params))


def div(x: Array, y: Array) -> Array:
  return _zero_where((x == 0) | jnp.isinf(y), lax.div(x, y))


def multiply_add(primitive: core.Primitive, x: Array, y: Array, addend: Array) -> Array:
  return jnp.where(_either_is_zero(x, y), addend, primitive.bind(x, y, addend))


def polynomial(x: Array, *coefficients: Array, **_: Any) -> Array:
  total = jnp.zeros_like(x)
  for coefficient in reversed(coefficients):
    total = mul(total, x) + coefficient
  return total


def scatter_mul(primitive: core.Primitive, x: Array, indices: Array, factors: Array,
                **params: Any) -> Array:
  scatter = lambda x, factors: primitive.bind(x, indices, factors, **params)
  nonzero = scatter((x != 0).astype(x.dtype), (factors != 0).astype(factors.dtype))
  return _zero_where(nonzero == 0, scatter(x, factors))


def contraction(primitive: core.Primitive, x: Array, y: Array, *rest: Array,
                **params: Any) -> Array:
  """A sum of products, such as a matmul or a convolution."""
  out = primitive.bind(x, y, *rest, **params)
  # A GPU may convolve by FFT or Winograd's method, which give only nearly whole counts.
  is_dot = primitive in (lax.dot_general_p, lax_internal.ragged_dot_general_p)
  counting = params | dict(precision=None if is_dot else (lax.Precision.HIGHEST,) * 2,
                           preferred_element_type=np.dtype(np.float32))

  def count(x: Array, y: Array) -> Array:
    terms = primitive.bind(x.astype(np.float32), y.astype(np.float32), *rest, **counting)
    return terms if is_dot else lax.round(terms)

  def exact() -> Array:
    wild_x, wild_y = ~jnp.isfinite(x), ~jnp.isfinite(y)
    tame = primitive.bind(_zero_where(wild_x, x), _zero_where(wild_y, y), *rest, **params)
    # The terms that are still not finite. One of two wild factors counts twice.
    live = count(wild_x, y != 0) + count(x != 0, wild_y)

    def with_live_terms() -> Array:
      if any(dtypes.issubdtype(v.dtype, np.complexfloating) for v in (x, y)):
        return jnp.where(live > 0, out, tame)
      sign_x, sign_y = _sign(x), _sign(y)
      balance = (count(_zero_where(~wild_x, sign_x), sign_y)
                 + count(sign_x, _zero_where(~wild_y, sign_y)))
      # Only infinities that all agree in sign sum to an infinity.
      total = jnp.where(abs(balance) == live, balance * np.inf, np.nan).astype(out.dtype)
      return jnp.where(live > 0, total, tame)

    return lax.cond(jnp.any(live > 0), with_live_terms, lambda: tame)

  return _mended(out, exact)


def _sign(x: Array) -> Array:
  """The sign, which for NaN is zero."""
  return (x > 0).astype(np.float32) - (x < 0).astype(np.float32)


def triangular_solve(a: Array, b: Array, **params: bool) -> Array:
  def exact() -> Array:
    # Brought to the form matrix @ x = rhs.
    left = params["left_side"]
    transposed = params["transpose_a"] == left
    matrix = a.conj() if params["conjugate_a"] else a
    x = _substitute(matrix.mT if transposed else matrix, b if left else b.mT,
                    lower=params["lower"] != transposed, unit_diagonal=params["unit_diagonal"])
    return x if left else x.mT

  out = lax.linalg.triangular_solve_p.bind(a, b, **params)
  return out if core.definitely_equal(out.size, 0) else _mended(out, exact)


def _substitute(a: Array, b: Array, *, lower: bool, unit_diagonal: bool) -> Array:
  size = a.shape[-1]
  rows = lax.broadcasted_iota(np.int32, b.shape, b.ndim - 2)

  def eliminate(step: Array, b: Array) -> Array:
    i = jnp.asarray(step if lower else size - 1 - step).astype(np.int32)
    column = lax.dynamic_index_in_dim(a, i, a.ndim - 1)
    x = lax.dynamic_index_in_dim(b, i, b.ndim - 2)
    if not unit_diagonal:
      x = div(x, lax.dynamic_index_in_dim(column, i, a.ndim - 2))
    unsolved = rows > i if lower else rows < i
    return jnp.where(unsolved, b - mul(column, x), jnp.where(rows == i, x, b))

  return lax.fori_loop(0, size, eliminate, b)


def tridiagonal_solve(*operands: Array, **params: Any) -> Array:
  """Each unknown depends on the whole right-hand side, so only a zero column stays zero."""
  is_zero = jnp.all(operands[-1] == 0, axis=-2, keepdims=True)
  return _zero_where(is_zero, lax.linalg.tridiagonal_solve_p.bind(*operands, **params))
