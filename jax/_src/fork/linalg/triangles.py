"""A function that is told to read one triangle reads only that, and so does its derivative.

  a = jnp.array([[2., 0.], [1., 2.]])
  jax.value_and_grad(lambda a: jnp.linalg.eigvalsh(a, symmetrize_input=False)[0])(a)[0]
  # 1, as without the gradient; stock's is 1.5
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src.fork.base.hooks import Function, inside_its_jit
from jax._src.fork.linalg.matrices import from_triangle, is_complex
from jax._src.lax import lax
from jax._src.typing import Array


def _is_square(a: Array) -> bool:
  return a.ndim >= 2 and a.shape[-1] == a.shape[-2]


def eigh(stock: Function) -> Function:
  @functools.wraps(stock)
  def wrapper(x: Any, *, lower: bool = True, symmetrize_input: bool = True,
              **options: Any) -> Any:
    if not symmetrize_input and _is_square(x := lax.asarray(x)):
      x = from_triangle(x, lower)
    return stock(x, lower=lower, symmetrize_input=symmetrize_input, **options)
  return wrapper


def _solve(stock: Function) -> Function:
  @functools.wraps(stock)
  def wrapper(a: Any, b: Any, assume_a: str, lower: bool) -> Array:
    if assume_a == "gen":
      return stock(a, b, assume_a, lower)
    from jax._src import numpy as jnp  # Not importable yet when `eigh` is wrapped.

    if _is_square(a := jnp.asarray(a)):
      a = from_triangle(a, lower, hermitian=assume_a != "sym")
    if assume_a == "pos" and is_complex(a):
      return _complex_definite_solve(a, jnp.asarray(b))
    return stock(a, b, assume_a, lower)
  return wrapper


def _complex_definite_solve(a: Array, b: Array) -> Array:
  """Stock's gradient takes a Hermitian matrix to be its own transpose."""
  from jax._src import lax as all_lax
  from jax._src.lax import linalg as lax_linalg
  from jax._src.numpy.util import promote_dtypes_inexact
  from jax._src.scipy import linalg

  a, b = promote_dtypes_inexact(a, b)
  lax_linalg._check_solve_shapes(a, b)
  factor = linalg.cho_factor(all_lax.stop_gradient(a))
  solve = lambda _, y: linalg.cho_solve(factor, y)
  is_vector = b.ndim < a.ndim
  x = all_lax.custom_linear_solve(
      lambda y: lax.batch_matmul(a, y, precision=lax.Precision.HIGHEST),
      b[..., None] if is_vector else b, solve, lambda _, y: solve(_, y.conj()).conj())
  return x[..., 0] if is_vector else x


solve = functools.partial(inside_its_jit, _solve)
