"""Small operations on matrices and on stacks of them."""

from __future__ import annotations

import functools

import numpy as np
from jax._src import api, config, dtypes
from jax._src.fork.base.hooks import Function
from jax._src.lax import lax
from jax._src.typing import Array


def precise(f: Function) -> Function:
  """`f`, with products in full precision also on an accelerator."""
  return config.default_matmul_precision("highest")(f)


def per_matrix(f: Function, stack: Array) -> Function:
  """`f`, mapped over the axes that `stack` has before its last two."""
  return functools.reduce(lambda g, _: api.vmap(g), stack.shape[:-2], f)


def is_complex(a: Array) -> bool:
  return dtypes.issubdtype(a.dtype, complex)


def adjoint(a: Array) -> Array:
  return a.mT.conj()


def hermitian_part(a: Array) -> Array:
  return (a + adjoint(a)) / 2


def skew_part(a: Array) -> Array:
  return (a - adjoint(a)) / 2


def nan_if(undefined: Array, x: Array) -> Array:
  """As a product, which keeps the NaN when it is transposed."""
  one = lax.full_like(undefined, 1, x.dtype)
  return x * lax.select(undefined, lax.full_like(one, np.nan), one)


def has_lost_eigenvalue(a: Array, values: Array, z: Array, sizes: Array) -> Array:
  """Whether one of `values`, the diagonal of Z^H A Z, may be 0 but for rounding.

  `sizes` bounds the terms that made each entry of A. So a small eigenvalue that comes from small
  entries, as in a diagonal matrix, is not lost.
  """
  mismatch = abs((z.conj() * (a @ z)).sum(0) - values)
  rounding = float(dtypes.finfo(a.dtype).eps) * (abs(z) * (sizes @ abs(z))).sum(0)
  return (abs(values) <= 2 * (mismatch + rounding)).any()


def from_triangle(a: Array, lower: bool, hermitian: bool = True) -> Array:
  """The Hermitian or symmetric matrix that one triangle of `a` stands for."""
  row, column = (lax.broadcast_like(lax.broadcasted_iota("int32", a.shape[-2:], axis), a)
                 for axis in (0, 1))
  full = lax.select(row >= column if lower else row <= column, a, adjoint(a) if hermitian else a.mT)
  if hermitian and is_complex(a):
    full = lax.select(row == column, a.real.astype(a.dtype), full)
  return full
