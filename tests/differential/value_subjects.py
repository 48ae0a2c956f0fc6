"""Iterative solvers, reductions that can overflow in float16, and a few functions of arrays."""

import functools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
from jax._src.random import core as random
from jax.experimental.ode import odeint
from jax.scipy.optimize import minimize
from jax.scipy.sparse import linalg
from jax.scipy.spatial.transform import Rotation

from differential.array_subjects import logits, quaternions
from differential.call import Call, Operand


def vectors(s, size, decades):
  """Each lane has a scale of its own."""
  scales = s.sizes((*s.batch, 1), decades)
  return Operand(s.rounded(s.rng.normal(size=(*s.batch, size)) * scales), 1)


# Solvers.


def krylov(name, mixed, s):
  n = s.choose(3, 4, 7)
  a = s.rng.normal(size=(n, n)) / n
  a = s.rounded((a @ a.T if name == "cg" else a) + 2 * np.eye(n))
  as_tree = (lambda v: (v[2:], v[0] + 1j * v[1])) if mixed else (lambda v: v)
  as_vector = (lambda t: jnp.hstack([t[1].real, t[1].imag, t[0]])) if mixed else (lambda v: v)

  def solve(b):
    matvec = lambda x: as_tree(a.astype(b.dtype) @ as_vector(x))
    return as_vector(getattr(linalg, name)(matvec, as_tree(b), tol=10 * s.eps)[0])

  return Call(jnp.vectorize(solve, signature="(n)->(n)"), [vectors(s, n, 30)],
              lambda b: list(mp.lu_solve(a.tolist(), list(b))), result_core=(n,), normwise=True)


def draining_tank(s):
  end = s.choose(.5, 1.5, 1.875)

  def level(y0):
    return odeint(lambda y, t: -jnp.sqrt(y), y0, jnp.array([0, end], y0.dtype), rtol=s.eps,
                  atol=s.eps, mxstep=5000)[1]

  return Call(jnp.vectorize(level), [Operand(s.rounded(s.rng.uniform(1, 2, s.batch)))],
              lambda y0: (mp.sqrt(y0) - end / 2) ** 2, note=f"{end=}")


def bowl(s):
  """The derivative of the iteration is not that of its limit, so only the value is judged."""
  steepness = 10. ** s.choose(0, 2, 4, 11)

  def lowest(centre):
    fixed = jax.lax.stop_gradient(centre)
    f = lambda x: steepness * ((x - fixed) ** 2 @ jnp.arange(1, 4, dtype=x.dtype))
    return minimize(f, jnp.zeros_like(fixed), method="BFGS").x + (centre - fixed)

  return Call(jnp.vectorize(lowest, signature="(n)->(n)"), [vectors(s, 3, 1)], list,
              result_core=(3,), normwise=True, note=f"{steepness=}")


# Reductions over the last axis.


def mean(x):
  return mp.fsum(x) / len(x)


def covariance(x, y):
  return mean((x - mean(x)) * (y - mean(y)))


def deviation(x):
  return mp.sqrt(covariance(x, x))


def reduction(function, exact, s):
  return Call(functools.partial(function, axis=-1), [vectors(s, s.choose(3, 8, 33), 3)], exact)


def of_two_vectors(function, exact, s):
  size = s.choose(3, 8, 33)
  return Call(jnp.vectorize(function, signature="(n),(n)->()"),
              [vectors(s, size, 3), vectors(s, size, 3)], exact)


def standardize(s):
  size = s.choose(3, 8, 33)
  exact = lambda x: (x - mean(x)) / mp.sqrt(covariance(x, x) + .125)
  return Call(lambda x: jax.nn.standardize(x, epsilon=.125), [vectors(s, size, 3)], exact,
              result_core=(size,), normwise=True)


def logmeanexp(s):
  return Call(lambda x: jax.nn.logmeanexp(x, -1), [logits(s)],
              lambda x: mp.log(mean(list(map(mp.exp, x)))))


# The others.


def matrix_rank(s):
  diagonal = s.rounded(s.sizes((*s.batch, 1), 10) * 8. ** s.rng.integers(-3, 3, (*s.batch, 4)))

  def ranks(d):
    a = d[..., None] * jnp.eye(4, dtype=d.dtype)
    both = [jnp.linalg.matrix_rank(a, rtol=.05), jnp.linalg.matrix_rank(a, tol=.05)]
    return jnp.stack(both, -1).astype(d.dtype)

  exact = lambda d: [mp.mpf(sum(x > unit / 20 for x in d)) for unit in (max(d), 1)]
  return Call(ranks, [Operand(diagonal, 1)], exact, result_core=(2,))


def interp(s):
  knots = lambda x: jnp.array([-1, 0, 2, 2], x.dtype)
  return Call(lambda x: jnp.interp(x, knots(x), 3 * knots(x)), [Operand(s.real(1, edges=[0, 3]))],
              lambda x: 3 * min(max(x, mp.mpf(-1)), mp.mpf(2)))


def concatenate(s):
  join = lambda p, q: Rotation.concatenate([Rotation(p), Rotation(q)]).quat.ravel()
  return Call(jnp.vectorize(join, signature="(n),(n)->(m)"), [quaternions(s), quaternions(s)],
              lambda p, q: [*p, *q], result_core=(8,))


def loggamma_slope(s):
  """A sample is no smooth function of its shape, so this calls the rule at a likely sample."""
  a = s.rounded(np.minimum(s.sizes(s.batch, 2), 5))
  log_x = s.rounded(np.log(s.rng.gamma(a + 1)) - s.rng.exponential(size=s.batch) / a)

  def exact(a, log_x):
    """The cdf is x^a exp(-x) M(1, a + 1, x) / Gamma(a + 1)."""
    series = lambda a: mp.hyp1f1(1, a + 1, mp.exp(log_x))
    return (series(a) * (mp.digamma(a + 1) - log_x) - mp.diff(series, a)) / a

  return Call(lambda a, log_x: random._gamma_grad(log_x, a, log_space=True),
              [Operand(a), Operand(log_x)], exact)


SUBJECTS = {
    **{name: functools.partial(krylov, name, False) for name in ("gmres", "bicgstab")},
    "cg[mixed tree]": functools.partial(krylov, "cg", True),
    "odeint": draining_tank,
    "minimize": bowl,
    **{name: functools.partial(reduction, function, exact) for name, function, exact in [
        ("jnp.linalg.norm[vector]", jnp.linalg.norm, lambda x: mp.norm(list(x))),
        ("jnp.std", jnp.std, deviation),
        ("jnp.nanstd", jnp.nanstd, deviation),
        ("jnp.nanmean", jnp.nanmean, mean)]},
    **{name: functools.partial(of_two_vectors, function, exact) for name, function, exact in [
        ("jnp.average", lambda x, w: jnp.average(x, weights=abs(w)),
         lambda x, w: mean(x * abs(w)) / mean(abs(w))),
        ("jnp.cov", lambda x, y: jnp.cov(x, y, bias=True)[0, 1], covariance),
        ("jnp.corrcoef", lambda x, y: jnp.corrcoef(x, y)[0, 1],
         lambda x, y: covariance(x, y) / deviation(x) / deviation(y))]},
    "nn.standardize": standardize,
    "nn.logmeanexp": logmeanexp,
    "jnp.linalg.matrix_rank": matrix_rank,
    "jnp.interp": interp,
    "Rotation.concatenate": concatenate,
    "random.loggamma[slope]": loggamma_slope,
}
