"""Functions of a matrix and factorizations, on well and badly conditioned matrices."""

import jax.numpy as jnp
import mpmath as mp
import numpy as np
from jax.scipy import linalg

from differential.array_subjects import general, graded, kernel, matrices
from differential.call import Call, Operand


def entries(matrix):
  return np.array(matrix.tolist(), object)


def exactly(f):
  """`f` of mpmath's matrices, as a function of arrays."""
  def exact(*arrays):
    result = f(*(mp.matrix(x.tolist()) for x in arrays))
    return entries(result.apply(mp.re)) if isinstance(result, mp.matrix) else result
  return exact


def on_stacks(f, signature="(n,n)->(n,n)"):
  return lambda *arrays: jnp.vectorize(f, signature=signature)(*arrays)


def size(s):
  return s.choose(1, 2, 2, 3, 3, 4)


def scaled(kind):
  def draw(s, n):
    return kind(s, n) * 10 ** (s.rng.uniform(-1, 1) * min(s.decades, 6))
  draw.__name__ = f"scaled {kind.__name__}"
  return draw


def orthogonal(s, n):
  return np.linalg.qr(general(s, n))[0]


def positive(s, n):
  q = orthogonal(s, n)
  return q * s.rng.choice([1., 1., 2., 30.], n) @ q.T + s.choose(0, .1) * general(s, n)


def in_mixed_units(s, n):
  units = 10 ** (s.rng.uniform(-1, 1, n) * min(s.decades, 6))
  return general(s, n) * units[:, None] / units


def triangular(s, n):
  return np.diag(s.rng.normal(size=n)) + np.triu(general(s, n), 1) * 10 ** s.rng.uniform(0, 4)


def turning(s, n):
  a = general(s, n) * 10 ** s.rng.uniform(-1, 2)
  return a - a.T


def decaying(s, n):
  return -kernel(s, n) * 10 ** s.rng.uniform(0, 3)


def of_square(function, exact, *kinds, rank=2):
  def subject(s):
    kind, n = s.choose(*kinds), size(s)
    return Call(function, [matrices(s, kind, n)], exactly(exact), result_core=(n,) * rank,
                note=kind.__name__, normwise=True)
  return subject


def unitary(a):
  u, _, vt = mp.svd_r(a)
  return u * vt


def upper_symmetric(a):
  return mp.matrix([[a[min(i, j), max(i, j)] for j in range(a.cols)] for i in range(a.rows)])


def leading_projector(a):
  first = mp.svd_r(a)[0][:, 0]
  return first * first.T


def vectors(s, n):
  return Operand(s.rounded(s.rng.normal(size=(*s.batch, n))), 1)


def solve(s):
  n, kind = size(s), s.choose("sym", "her", "pos")
  return Call(on_stacks(lambda a, b: linalg.solve(a, b, assume_a=kind), "(n,n),(n)->(n)"),
              [matrices(s, s.choose(kernel, scaled(kernel)), n), vectors(s, n)],
              exactly(lambda a, b: mp.lu_solve(upper_symmetric(a), b)), result_core=(n,), note=kind,
              normwise=True)


def lstsq(s):
  kind, n = s.choose(general, graded, orthogonal, scaled(general)), size(s)
  columns = s.rng.integers(1, n + 1)
  a = Operand(matrices(s, kind, n).values[..., :columns], 2)
  return Call(on_stacks(lambda a, b: jnp.linalg.lstsq(a, b)[0], "(m,n),(m)->(n)"),
              [a, vectors(s, n)], exactly(lambda a, b: mp.lu_solve(a.T * a, a.T * b)),
              result_core=(columns,), note=kind.__name__, normwise=True)


def solve_sylvester(s):
  n = s.choose(1, 2, 3)

  def exact(a, b, c):
    system = np.kron(a, np.eye(n)) + np.kron(np.eye(n), b.T)
    return entries(mp.lu_solve(mp.matrix(system.tolist()), mp.matrix(c.ravel().tolist())))

  operands = [matrices(s, kind, n) for kind in (positive, kernel, general)]
  return Call(linalg.solve_sylvester, operands, exact, result_core=(n, n), normwise=True)


def eigh_tridiagonal(s):
  n = s.choose(2, 3, 5)
  spectrum = exactly(lambda t: mp.eigsy(t)[0])
  exact = lambda d, e: spectrum(np.diag(d) + np.diag(e, 1) + np.diag(e, -1))
  values = lambda d, e: linalg.eigh_tridiagonal(d, e, eigvals_only=True)
  return Call(on_stacks(values, "(n),(m)->(n)"), [vectors(s, n), vectors(s, n - 1)], exact,
              result_core=(n,), normwise=True)


def _leading_projector(a):
  first = jnp.linalg.svd(a).U[..., 0]
  return first[..., None] * first[..., None, :]


ANY = general, graded, scaled(general)
SUBJECTS = {
    "linalg.expm": of_square(linalg.expm, mp.expm, general, in_mixed_units, triangular, turning,
                             decaying),
    "linalg.sqrtm": of_square(on_stacks(lambda a: linalg.sqrtm(a).real), mp.sqrtm, positive,
                              kernel, scaled(positive)),
    "linalg.funm": of_square(on_stacks(lambda a: linalg.funm(a, jnp.exp).real), mp.expm, general,
                             kernel, turning),
    "linalg.polar": of_square(lambda a: linalg.polar(a)[0], unitary, *ANY, orthogonal),
    "linalg.polar[svd]": of_square(lambda a: linalg.polar(a, method="svd")[1],
                                   lambda a: unitary(a).T * a, *ANY, orthogonal),
    "jnp.linalg.norm[nuclear]": of_square(lambda a: jnp.linalg.matrix_norm(a, ord="nuc"),
                                          lambda a: sum(mp.svd_r(a)[1]), *ANY, orthogonal, rank=0),
    "jnp.linalg.svd": of_square(_leading_projector, leading_projector, *ANY),
    "jnp.linalg.eigvalsh": of_square(lambda a: jnp.linalg.eigvalsh(a, "U", symmetrize_input=False),
                                     lambda a: mp.eigsy(upper_symmetric(a))[0], *ANY, rank=1),
    "jnp.linalg.lstsq": lstsq,
    "linalg.solve": solve,
    "linalg.solve_sylvester": solve_sylvester,
    "linalg.eigh_tridiagonal": eigh_tridiagonal,
}
