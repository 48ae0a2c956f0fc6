"""Derivatives in both modes and to second order, against differences of the function's values."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import linalg

from linalg.matrix_cases import (
  assert_near,
  check_both_modes,
  gradient_of,
  normal,
  separated,
  with_eigenvalues,
  with_singular_values,
)

pytestmark = pytest.mark.usefixtures("x64")

JORDAN = np.array([[2., 1, 0], [0, 2, 0], [0, 0, 3]])
TURNING = separated(5) + np.diag([3., 0, 0, 2], 1) - np.diag([1., 0, 0, 4], -1)  # Complex pairs.


def projectors(vectors):
  return vectors[:, None] * vectors.conj()


def svd_without_signs(a, **options):
  u, values, vh = jnp.linalg.svd(a, **options)
  k = len(values)
  return values, u[:, None, :k] * vh[:k].T, [projectors(q[:, k:]).sum(-1) for q in (u, vh.T)]


def schur_without_signs(a):
  t, z = lax.linalg.schur(a)
  return jnp.diagonal(t), abs(t) ** 2, projectors(z)


def tridiagonal_without_signs(d, e, **options):
  values, vectors = linalg.eigh_tridiagonal(d, e, **options)
  return values, projectors(vectors)


def lstsq(a, b, **options):
  return jnp.linalg.lstsq(a, b, **options)[:2]


def cases(complex):
  square, tall, wide = (separated(*shape, complex=complex) for shape in [(4, 4), (5, 3), (3, 5)])
  draw, singular = partial(normal, complex=complex), partial(with_singular_values, complex=complex)
  repeated = with_eigenvalues(2, 2, 3, complex=complex)
  functions = dict(sqrtm=lambda a: linalg.sqrtm(a), logm=lambda a: linalg.logm(a),
                   power=lambda a: linalg.fractional_matrix_power(a, -.3),
                   half_power=lambda a: linalg.fractional_matrix_power(a, -1.5),
                   funm=lambda a: linalg.funm(a, jnp.log))
  inverses = {name: f for name, f in functions.items() if name != "funm"}
  table = {
      **{name: (f, square if complex else TURNING) for name, f in functions.items()},
      **{f"{name}@repeated": (f, repeated) for name, f in functions.items()},
      **{f"{name}@defective": (f, JORDAN + (0j if complex else 0)) for name, f in inverses.items()},
      "power_in_both": (lambda a, t: linalg.fractional_matrix_power(a, t), repeated, np.array(.7)),
      "solve_sylvester": (linalg.solve_sylvester, square, repeated, draw(4, 3)),
      "solve_sylvester_by_eigen": (partial(linalg.solve_sylvester, method="eigen"), square,
                                   repeated, draw(4, 3)),
      "polar": (linalg.polar, tall),
      "polar_wide": (partial(linalg.polar, side="left"), wide),
      "polar@repeated": (linalg.polar, singular(3, 3, [2, 2, 3])),
      **{f"polar_by_svd_{side}_{m}x{n}": (partial(linalg.polar, side=side, method="svd"),
                                          singular(m, n, [2, 2]))
         for side in ("left", "right") for m, n in [(2, 2), (4, 2), (2, 4)]},
      "nuclear_norm@repeated": (partial(jnp.linalg.norm, ord="nuc"), singular(4, 3, [2, 2, 3])),
      "nuclear_norm_over_axes": (partial(jnp.linalg.norm, ord="nuc", axis=(2, 0), keepdims=True),
                                 draw(4, 2, 3)),
      "lstsq@repeated": (lstsq, singular(5, 3, [2, 2, 3]), draw(5)),
      "lstsq_wide": (lstsq, singular(2, 4, [2, 2]), draw(2, 3)),
      "lstsq_cut_off": (partial(lstsq, rcond=.4), singular(5, 4, [3, 3, 1, 1]), draw(5, 2)),
      "lstsq_rank_deficient": (partial(lstsq, rcond=.01), singular(4, 5, [3, 3]), draw(4)),
      "svd_thin": (partial(svd_without_signs, full_matrices=False), tall),
      "svd_tall": (svd_without_signs, tall),
      "svd_wide": (svd_without_signs, wide),
      "eigvals": (lambda a: (jnp.linalg.eigvals(a) ** 3).sum(), square),
      "schur": (schur_without_signs, square if complex else TURNING),
      "eigh_tridiagonal": (partial(linalg.eigh_tridiagonal, eigvals_only=True), draw(5), draw(4)),
      "eigh_tridiagonal_vectors": (
          partial(tridiagonal_without_signs, select="i", select_range=(1, 2)), draw(5), draw(4)),
      "hessenberg": (partial(linalg.hessenberg, calc_q=True), square),
      "hessenberg_packed": (lax.linalg.hessenberg, draw(2, 3, 3)),
      **{f"tridiagonal_{name}": (partial(lax.linalg.tridiagonal, lower=name == "lower"), square)
         for name in ("lower", "upper")},
      **{f"raw_qr_{a.shape[0]}x{a.shape[1]}": (partial(jnp.linalg.qr, mode="raw"), a)
         for a in (square, tall, wide)},
      **{f"pivoted_qr_multiply_{a.shape[0]}x{a.shape[1]}": (
          lambda a, c: linalg.qr_multiply(a, c, pivoting=True)[:2], a, draw(2, len(a)))
         for a in (square, tall, wide)},
      "householder_product": (lax.linalg.householder_product, tall, draw(2)),
      **{f"ormqr_{left}_{transpose}": (partial(lax.linalg.ormqr, left=left, transpose=transpose),
                                       tall, draw(3), draw(5, 5))
         for left in (True, False) for transpose in (True, False)},
      **{f"solve_{kind}": (partial(linalg.solve, assume_a=kind), square, draw(4))
         for kind in ("sym", "her", "pos")},
      "solve_pos_stack": (partial(linalg.solve, assume_a="pos", lower=True),
                          np.stack([square, square.T]), draw(2, 4, 3)),
      "eigh_upper": (partial(jnp.linalg.eigvalsh, UPLO="U", symmetrize_input=False), square),
  }
  if complex:
    return {f"{name}_complex": case for name, case in table.items()}
  return table | {
      "cholesky_update": (lambda r, w: lax.linalg.cholesky_update(jnp.triu(r), w), square, draw(4)),
      "symmetric_product": (partial(lax.linalg.symmetric_product, alpha=2., beta=.5,
                                    symmetrize_output=True), tall, draw(5, 5))}


CASES = cases(False) | cases(True)


def names(*quick):
  return [name if name in quick else pytest.param(name, marks=pytest.mark.sweep) for name in CASES]


@pytest.mark.parametrize("name", names(
    "sqrtm@defective", "logm", "solve_sylvester", "polar@repeated", "eigh_tridiagonal",
    "hessenberg", "svd_wide_complex", "schur", "raw_qr_3x5", "ormqr_False_True_complex",
    "cholesky_update", "symmetric_product", "solve_pos_complex"))
def test_first_order(name):
  f, *args = CASES[name]
  check_both_modes(f, args)


@pytest.mark.parametrize("name", names("nuclear_norm@repeated", "lstsq@repeated", "eigvals"))
def test_second_order(name):
  f, *args = CASES[name]
  check_both_modes(gradient_of(f), args, 1e-6)


@pytest.mark.parametrize("name", names("cholesky_update"))
def test_batches_of_gradients_inside_a_loop(name):
  f, *args = CASES[name]
  gradient, stacks = jax.jit(gradient_of(f)), [np.stack([x, 1.5 * x]) for x in args]
  want = jax.tree.map(lambda *ys: np.stack(ys), *(gradient(*xs) for xs in zip(*stacks)))
  looped = lambda *xs: lax.scan(lambda *_: (None, gradient(*xs)), None, length=1)[1]
  assert_near(jax.jit(jax.vmap(looped))(*stacks), want, 1e-9)


def test_transpose_of_lstsq_in_its_right_hand_side():
  a, b, weights = separated(2, 4), normal(2), normal(4)
  got = jax.linear_transpose(lambda b: jnp.linalg.lstsq(a, b)[0], b)(weights)
  assert_near(got, weights @ np.linalg.pinv(a), 1e-12)


@pytest.mark.parametrize("left, transpose", [(True, False), (False, True)])
def test_transpose_of_ormqr(left, transpose):
  packed, taus, c, weights = (normal(*shape, seed=seed, complex=True)
                              for seed, shape in enumerate([(4, 3), (3,), (4, 4), (4, 4)]))
  f = partial(lax.linalg.ormqr, packed, taus, left=left, transpose=transpose)
  q = np.asarray(f(np.eye(4, dtype=complex)))
  assert_near(jax.linear_transpose(f, c)(weights), q.T @ weights if left else weights @ q.T, 1e-12)


@pytest.mark.sweep
@pytest.mark.parametrize("f, a", [
    (lambda a: linalg.hessenberg(a)[1, 0], np.triu(separated(3), -1)),
    (lambda a: lax.linalg.tridiagonal(a)[2][0], np.triu(separated(3), -1)),
    (lambda a: jnp.linalg.qr(a, mode="raw")[0][0, 0], np.triu(separated(3))),
    (lambda a: linalg.polar(a, method="svd")[1].sum(), np.float32([[1, 2, 3], [0, 0, 0]])),
    (lambda a: linalg.polar(a, method="svd")[0].sum(), np.float32([[1, 2], [2, 4], [3, 6]])),
], ids=["hessenberg", "tridiagonal", "raw_qr", "polar_wide", "polar_tall"])
def test_no_slope_where_the_result_jumps(f, a):
  assert np.isnan(jax.jvp(f, (a,), (np.ones_like(a),))[1])
  assert np.isnan(jax.grad(f)(a)).any()


@pytest.mark.sweep
@pytest.mark.parametrize("options", [{}, dict(select="i", select_range=(0, 2))])
def test_eigh_tridiagonal_of_a_small_matrix(options):
  d, e = np.float32([1e-15, 2e-15, 3e-15]), np.float32([1e-15, 1e-15])
  values, slopes = jax.jvp(partial(linalg.eigh_tridiagonal, eigvals_only=True, **options),
                           (d, e), (d, e))
  assert_near(slopes, values, 1e-5)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_singular_vectors_at_any_scale(scale):
  a = separated(4, 3)
  slope = lambda a, scale: jax.grad(lambda a: (jnp.linalg.svd(scale * a, False).U ** 4).sum())(a)
  assert_near(slope(a.astype(np.float32), scale), slope(a, 1.), 1e-4)
