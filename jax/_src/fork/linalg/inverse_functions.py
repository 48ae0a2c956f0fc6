"""The square root, the logarithm and powers of a matrix, smooth where eigenvalues meet.

  jax.jvp(sqrtm, (jnp.eye(2),), (jnp.ones((2, 2)),))[1]  # 1/2 everywhere; stock raises

X = f(A) solves g(X) = A, where g is the square or the exponential. Its tangent solves the linear
equation g'(X) dX = dA, which `custom_linear_solve` differentiates again to any order. So the Schur
factors that solve it need no derivatives, and nothing divides by a gap.
"""

from __future__ import annotations

import dataclasses
import functools
import numbers
from typing import Any

import numpy as np
from jax._src import ad_util, api, dtypes, lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.base.hooks import Function
from jax._src.fork.linalg import schur_form
from jax._src.fork.linalg.matrices import adjoint, has_lost_eigenvalue, nan_if, per_matrix, precise
from jax._src.fork.linalg.schur_form import as_complex, root_tangent, triangular_root
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy.lax_numpy import diagonal
from jax._src.numpy.util import ensure_arraylike, promote_dtypes_inexact
from jax._src.typing import Array, ArrayLike


@dataclasses.dataclass(frozen=True)
class _Inverse:
  of: Function  # g.
  factorize: Function  # A -> T and Z.
  solve: Function  # T -> f(T), and what `slope` needs of T.
  slope: Function  # That, and a change of T -> the change of f(T).
  needs_inverse: bool = False  # Even the value is undefined if A is singular.


@functools.partial(custom_jvp, nondiff_argnums=(0,))
@precise
def _evaluate(f: _Inverse, a: Array) -> tuple[Array, tuple[Array, Array, Array]]:
  """f(A), and what its derivative needs, which counts as constant."""
  t, z = f.factorize(a)
  value, saved = f.solve(t)
  is_singular = has_lost_eigenvalue(as_complex(a), diagonal(t), z, abs(a))
  value = nan_if(is_singular, value) if f.needs_inverse else value
  return z @ value @ adjoint(z), (saved, z, is_singular)


@precise
def _evaluate_jvp(f: _Inverse, primals: Any, tangents: Any) -> Any:
  x, (saved, z, is_singular) = results = _evaluate(f, *primals)
  # The derivative of a function of a matrix, followed by a transposition, is a symmetric map.
  matvec = lambda change: api.jvp(f.of, (x,), (change,))[1].T
  solve = lambda _, b: z @ f.slope(saved, adjoint(z) @ b.T @ z) @ adjoint(z)
  change = lax.custom_linear_solve(matvec, as_complex(tangents[0]).T, solve, symmetric=True)
  return results, (nan_if(is_singular, change),
                   tuple(ad_util.zero_from_primal(y, True) for y in results[1]))


_evaluate.defjvp(_evaluate_jvp, symbolic_zeros=True)


def _root(t: Array) -> tuple[Array, Array]:
  root = triangular_root(t)
  return root, root


# log(I + X) is the integral of X / (I + s X) over s from 0 to 1. Gauss's rule gives its Padé
# approximant, which is exact to rounding if |X| is at most _NEAR (Al-Mohy and Higham 2012).
_NODES, _NEAR = {32: 4, 64: 8}, .25
_MAX_ROOTS = 1100  # Each at least halves the norm in the end, and no float exceeds 2**1024.


def _near_identity(t: Array, step: Function, carried: Any) -> tuple[Array, Array, Any]:
  """Takes k square roots, until T = I + X with a small X. Gives X, 2**k and what `step` made."""
  identity = jnp.eye(t.shape[0], dtype=t.dtype)
  usable = (diagonal(t) != 0).all() & jnp.isfinite(t).all()

  def is_far(state: Any) -> Array:
    return usable & (jnp.abs(state[0] - identity).sum(0).max() > _NEAR) & (state[1] < _MAX_ROOTS)

  def take_root(state: Any) -> Any:
    root = triangular_root(state[0])
    return root, state[1] + 1, step(root, state[2])

  t, count, carried = lax.while_loop(is_far, take_root, (t, jnp.zeros((), t.real.dtype), carried))
  return t - identity, jnp.where(usable, 2 ** count, np.nan).astype(t.dtype), carried


def _integral(x: Array, integrand: Function) -> Array:
  """Of `integrand(I + s X)`, over s from 0 to 1."""
  nodes, weights = np.polynomial.legendre.leggauss(_NODES[dtypes.finfo(x.dtype).bits])
  identity = jnp.eye(x.shape[0], dtype=x.dtype)
  add = lambda total, term: (total + term[1] * integrand(identity + term[0] * x), None)
  terms = ((nodes + 1) / 2).astype(x.dtype), (weights / 2).astype(x.dtype)
  return lax.scan(add, jnp.zeros_like(x), terms)[0]


def _log(t: Array) -> tuple[Array, Array]:
  x, scale, _ = _near_identity(t, lambda root, _: None, None)
  log = scale * _integral(x, lambda m: lax_linalg.triangular_solve(m, x, left_side=True))
  # Subtracting I cost the diagonal its digits.
  return jnp.where(jnp.eye(t.shape[0], dtype=bool), jnp.log(diagonal(t))[None, :], log), t


def _log_slope(t: Array, change: Array) -> Array:
  x, scale, change = _near_identity(t, root_tangent, change)
  return scale * _integral(x, lambda shifted: lax_linalg.triangular_solve(
      shifted, lax_linalg.triangular_solve(shifted, change, left_side=True)))


def _exp(x: Array) -> Array:
  from jax._src.scipy import linalg  # It imports this module.

  return linalg.expm(x)


_ROOT = _Inverse(precise(lambda x: x @ x), schur_form.as_on_stock, _root, root_tangent)
_LOG = _Inverse(_exp, schur_form.principal, _log, _log_slope, needs_inverse=True)


def _square_matrices(name: str, a: ArrayLike) -> Array:
  a, = promote_dtypes_inexact(ensure_arraylike(name, a))
  if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
    raise ValueError(f"{name} needs a square matrix or a stack of them, but got shape {a.shape}.")
  return a


def _apply(f: _Inverse, a: Array) -> Array:
  if a.dtype.itemsize < 4:
    a = a.astype(np.float32)  # The results are complex64 anyway.
  return as_complex(a) if a.size == 0 else per_matrix(lambda a: _evaluate(f, a)[0], a)(a)


@api.jit
def sqrtm(A: Array) -> Array:
  return _apply(_ROOT, _square_matrices("sqrtm", A))


@api.jit
def logm(A: ArrayLike) -> Array:
  """Compute the principal logarithm of a matrix.

  JAX implementation of :func:`scipy.linalg.logm`. It can be differentiated to any
  order, also at repeated eigenvalues.

  Args:
    A: array of shape ``(..., N, N)``. On a GPU or TPU it must be Hermitian.

  Returns:
    A complex array ``X`` of shape ``(..., N, N)`` with ``expm(X) = A``, whose eigenvalues
    have imaginary parts in ``(-pi, pi]``. It is NaN if ``A`` is singular to rounding, and on a
    GPU or TPU if ``A`` is not Hermitian.

  See Also:
    :func:`jax.scipy.linalg.expm`, :func:`jax.scipy.linalg.fractional_matrix_power`

  Examples:
    >>> jax.scipy.linalg.logm(jnp.array([[1., 2.], [0., 1.]])).real.round(4).tolist()
    [[0.0, 2.0], [0.0, 0.0]]
  """
  return _apply(_LOG, _square_matrices("logm", A))


def fractional_matrix_power(A: ArrayLike, t: ArrayLike) -> Array:
  """Compute a real power of a matrix.

  JAX implementation of :func:`scipy.linalg.fractional_matrix_power`. It can be
  differentiated in both arguments to any order, also at repeated eigenvalues.

  Args:
    A: array of shape ``(..., N, N)``. On a GPU or TPU it must be Hermitian.
    t: a real scalar, the power.

  Returns:
    A complex array of shape ``(..., N, N)``, equal to ``expm(t * logm(A))``. So it is NaN
    if ``A`` is singular to rounding, unless ``t`` is a Python number that is whole, where
    this is :func:`~jax.numpy.linalg.matrix_power`, or positive and half of one.

  See Also:
    :func:`jax.scipy.linalg.sqrtm`, :func:`jax.numpy.linalg.matrix_power`

  Examples:
    >>> A = jnp.array([[4., 0.], [0., 16.]])
    >>> jax.scipy.linalg.fractional_matrix_power(A, -0.25).real.round(4).tolist()[1]
    [0.0, 0.5]
  """
  a = _square_matrices("fractional_matrix_power", A)
  if np.ndim(t) or dtypes.issubdtype(dtypes.dtype(t), np.complexfloating):
    raise ValueError("fractional_matrix_power needs a real scalar power. Map over several with "
                     "jax.vmap, and for a complex one use expm(t * logm(A)).")
  if isinstance(t, numbers.Real) and float(2 * t).is_integer():
    return _half_power(a, int(2 * t))
  return _any_power(a, t)


@api.jit(static_argnums=1)
@precise
def _half_power(a: Array, halves: int) -> Array:
  if halves % 2:
    root = dataclasses.replace(_ROOT, factorize=schur_form.principal, needs_inverse=halves < 0)
    return jnp.linalg.matrix_power(_apply(root, a), halves)
  return as_complex(jnp.linalg.matrix_power(a, halves // 2))


@api.jit
def _any_power(a: Array, t: Array) -> Array:
  log = _apply(_LOG, a)
  return _exp(lax.convert_element_type(t, log.dtype) * log)
