"""`funm` is smooth where eigenvalues meet, to second order.

  jax.jvp(lambda a: funm(a, jnp.log), (jnp.eye(2),), (jnp.ones((2, 2)),))[1]  # 1; stock raises

In a basis of eigenvectors, a change E of the matrix changes f by f[i, j] E[i, j], and to second
order by the sum over k of f[i, k, j] E[i, k] E[k, j] (Daleckii and Krein). The brackets are divided
differences on the eigenvalues. Near a defective matrix there is no such basis, and so a NaN.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax._src import ad_util, api, core, dtypes, lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.base.hooks import Function
from jax._src.fork.linalg import divided_differences, schur_form
from jax._src.fork.linalg.matrices import adjoint, precise
from jax._src.fork.linalg.schur_form import as_complex, is_hermitian
from jax._src.lax import control_flow
from jax._src.lax import linalg as lax_linalg
from jax._src.numpy.lax_numpy import diagonal
from jax._src.numpy.util import promote_dtypes_inexact
from jax._src.typing import Array


def _refusing(what: str) -> Function:
  """A function of a matrix that is 1, and cannot be differentiated."""
  one = custom_jvp(lambda a: jnp.ones((), a.dtype))

  @one.defjvp
  def _(primals: Any, tangents: Any) -> Any:
    raise NotImplementedError(f"funm has no {what}. Use expm, logm, sqrtm or "
                              "fractional_matrix_power, which have all derivatives.")
  return one


_no_third_order = _refusing("third derivative in its matrix")
_no_mixed_order = _refusing("mixed derivative in its matrix and in what `func` closes over")


@custom_jvp
def _displacement(a: Array) -> Array:
  """0, with the tangent of `a`."""
  return jnp.zeros_like(a)


_displacement.defjvps(lambda change, _, a: change * _no_third_order(a))


def _eigenbasis(a: Array) -> tuple[Array, Array, Array]:
  """The eigenvalues, the eigenvectors and their inverse."""
  def hermitian(a: Array) -> tuple[Array, Array, Array]:
    t, z = schur_form.diagonalized_or_nan(a)
    return diagonal(t), z, adjoint(z)

  def general(a: Array) -> tuple[Array, Array, Array]:
    values, vectors = lax_linalg.eig(a, compute_left_eigenvectors=False)
    return values, vectors, jnp.linalg.inv(vectors)

  return control_flow.platform_dependent(
      a, cpu=lambda a: lax.cond(is_hermitian(a), hermitian, general, a), default=hermitian)


@precise
def _tangent(f: Function, a: Array, change: Array) -> Array:
  values, vectors, inverse = _eigenbasis(lax.stop_gradient(a))
  into_basis = lambda x: inverse @ as_complex(x) @ vectors
  eps = float(dtypes.finfo(a.dtype).eps)
  # An error grows with this to the power of the order, plus one.
  condition = jnp.linalg.norm(inverse, axis=1).max()
  # Eigenvalues that can leave the real line need a complex derivative.
  along, across = (divided_differences.derivative(f, d)(values) for d in (1, 1j))
  is_analytic = (jnp.abs(across - 1j * along) <= eps ** .5 * jnp.abs(along)).all()
  valid = (condition <= eps ** (-1 / 5)) & (is_analytic | is_hermitian(lax.stop_gradient(a)))
  slopes = jnp.where(valid, divided_differences.first(f, values), np.nan)

  def matvec(x: tuple[Array, Array]) -> tuple[Array, Array]:
    table = jnp.where(condition <= eps ** (-1 / 7), divided_differences.second(f, values), np.nan)
    moved, e = into_basis(_displacement(a)), x[0]
    bend = table * (moved[:, :, None] * e[None, :, :] + e[:, :, None] * moved[None, :, :])
    return e, x[1] - bend.sum(1)

  # The second-order term is 0 here, so this system is the identity, and `matvec` never runs. It is
  # only differentiated, and so costs nothing at first order.
  e, identity = into_basis(change), lambda _, b: b
  return vectors @ lax.custom_linear_solve(matvec, (e, slopes * e), identity, identity)[1] @ inverse


def _on_any_platform(stock: Function, a: Array, f: Function) -> tuple[Array, Array]:
  """f(A) and its error estimate."""
  def on_cpu(a: Array) -> tuple[Array, Array]:
    return stock(a, f, disp=False)

  @precise
  def hermitian(a: Array) -> tuple[Array, Array]:
    t, z = schur_form.diagonalized_or_nan(a)
    value = z * f(diagonal(t)).astype(z.dtype)[None, :] @ adjoint(z)
    return value, jnp.full_like(api.eval_shape(on_cpu, a)[1], dtypes.finfo(a.dtype).eps)

  return control_flow.platform_dependent(a, cpu=on_cpu, default=hermitian)


def smooth_funm(stock: Function) -> Function:
  @functools.wraps(stock)
  def funm(A: Any, func: Function, disp: bool = True) -> Any:
    a = jnp.asarray(A)
    # On concrete values, `func` may be one that cannot be traced.
    is_eager = not isinstance(a, core.Tracer) and next(iter(a.devices())).platform == "cpu"
    if is_eager or a.ndim != 2 or a.shape[0] != a.shape[1] or a.size == 0:
      return stock(A, func, disp)
    a, = promote_dtypes_inexact(a)
    traced = api.make_jaxpr(lambda x: as_complex(func(x)))(as_complex(diagonal(a)))
    closed = lambda consts: lambda x: core.eval_jaxpr(traced.jaxpr, consts, x)[0].astype(x.dtype)
    plain = lambda a, consts: _on_any_platform(stock, a, closed(consts))
    smooth = custom_jvp(plain)

    def rule(primals: Any, tangents: Any) -> Any:
      (a, consts), (change, const_changes) = primals, tangents
      value, error = smooth(a, consts)
      is_zero = lambda x: isinstance(x, ad_util.SymbolicZero)
      total = jnp.zeros_like(value) if is_zero(change) else _tangent(closed(consts), a, change)
      if moving := [i for i, x in enumerate(const_changes) if not is_zero(x)]:
        def in_consts(*moved: Array) -> Array:
          replaced = dict(enumerate(consts)) | dict(zip(moving, moved))
          return plain(lax.stop_gradient(a), list(replaced.values()))[0]

        slope = api.jvp(in_consts, [consts[i] for i in moving], [const_changes[i] for i in moving])
        total += slope[1] * _no_mixed_order(as_complex(a))
      return (value, error), (total, ad_util.zero_from_primal(error, True))

    smooth.defjvp(rule, symbolic_zeros=True)
    value, error = smooth(a, list(traced.consts))
    return value if disp else (value, error)
  return funm
