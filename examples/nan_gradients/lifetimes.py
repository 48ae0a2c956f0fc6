"""Find why 6 of 30,000 gradients through a root finder are NaN, and repair them.

This is the model of docs/nan_gradients.md.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
import scipy.special
from jax.scipy import special

HORIZON = 5.0


def log_damage(a: jax.Array, t: jax.Array) -> jax.Array:
  return jnp.log(special.gammainc(a, t) * special.gamma(a))


def repaired_log_damage(a: jax.Array, t: jax.Array) -> jax.Array:
  return special.log_gammainc(a, t) + special.gammaln(a)


def bisect(f: Callable, guess: jax.Array) -> jax.Array:
  def halve(_: int, bracket: jax.Array) -> jax.Array:
    middle = bracket.mean()
    return jnp.where(f(middle) < 0, bracket.at[0].set(middle), bracket.at[1].set(middle))
  return jax.lax.fori_loop(0, 24, halve, jnp.array([0, HORIZON])).mean()


def lifetime(log_damage: Callable, theta: jax.Array, noise: jax.Array) -> jax.Array:
  a = jnp.exp(theta[0] + theta[1] * noise)
  excess = lambda t: log_damage(a, t) - theta[2]
  t = jax.lax.custom_root(excess, 1.0, bisect, lambda slope, y: y / slope(1.0))
  return jnp.where(excess(HORIZON) < 0, HORIZON, t)


def jacobian(log_damage: Callable) -> Callable:
  return jax.jit(jax.vmap(jax.grad(functools.partial(lifetime, log_damage)), (None, 0)))


theta = jnp.array([2.0, 0.44, 0.0])
noise = np.random.default_rng(2).standard_normal(30_000, np.float32)


def scipy_slope(noise: float, step: float = 1e-5) -> list[float]:
  def root(theta: np.ndarray) -> float:
    a = np.exp(theta[0] + theta[1] * noise)
    excess = lambda t: np.log(scipy.special.gammainc(a, t) * scipy.special.gamma(a)) - theta[2]
    return scipy.optimize.brentq(excess, 0.1, HORIZON, xtol=1e-14)
  center = np.asarray(theta, float)
  return [(root(center + d) - root(center - d)) / (2 * step) for d in step * np.eye(3)]


if __name__ == "__main__":
  naive = jacobian(log_damage)
  bad = np.flatnonzero(np.isnan(naive(theta, noise)).any(axis=1))
  report = jax.debug.explain_nan(naive, theta, noise)
  assert report.cause == "overflow" and report.origin.line.function == "log_damage", report
  assert report.origin.backward and report.origin.lanes[0] in bad, report

  repaired = np.asarray(jacobian(repaired_log_damage)(theta, noise))
  assert np.isfinite(repaired).all()
  assert np.allclose(repaired[bad], [scipy_slope(float(noise[i])) for i in bad], rtol=1e-2)
  print(f"{len(bad)} NaN rows, an {report.cause} at line {report.origin.line.number}; "
        "none with log_gammainc")
