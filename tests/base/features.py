"""What each of the four features must do for `around(f)`, which runs `f(x, t)` inside something."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import P, lax
from jax.experimental import checkify

from helpers import assert_close, mesh, report, without_steps

X = np.float32([4, -1])


def scaled_by_slope(x, t):
  return t * lax.rsqrt(x) / 2


def nan_report(around):
  """The NaN is masked afterwards, so only a check at or inside the call can see it."""
  f = lambda x: jnp.where(x > 0, around(scaled_by_slope)(x, x), 0)
  error, out = jax.jit(checkify.checkify(f, checkify.all_checks))(abs(X))
  assert error.get() is None
  assert_close(out, np.sqrt(abs(X)) / 2)
  return without_steps(report(f, X))


def index_report(around):
  shifted = lambda x, t: t * x[x[0].astype(int)]
  return report(around(shifted), X, X, errors=checkify.index_checks)


def check_report(around):
  def checked(x, t):
    checkify.check(jnp.all(x > 0), "negative")
    return t
  return report(jax.jit(around(checked)), X, X, errors=checkify.user_checks)


def masked_slope(around, stage=jax.jit):
  """[0.25, 0] if the product in the backward rule is strong, and else [0.25, nan]."""
  sqrt = jax.custom_vjp(lambda x: jnp.sqrt(x))
  sqrt.defvjp(lambda x: (jnp.sqrt(x), x), lambda x, ct: (around(scaled_by_slope)(x, ct),))
  with jax.strong_zeros(True):
    return stage(jax.grad(lambda x: jnp.where(x > 0, sqrt(x), 0).sum()))(X)


def origin(around, stage=jax.jit):
  found = jax.debug.explain_nan(stage(around(scaled_by_slope)), X, X)
  return found.cause, found.origin.operation, found.origin.index


def traces_in_shard_map(around):
  """Checks a loop whose carry comes to vary, and counts how often its body is traced."""
  traces = []

  def total(rows):
    def step(carry, row):
      traces.append(None)
      return around(scaled_by_slope)(carry + 1, carry) + row, None
    return lax.scan(step, jnp.ones(2), rows)[0]

  rows = np.arange(8, dtype=np.float32).reshape(2, 4)
  got = jax.jit(jax.shard_map(total, mesh=mesh(i=2, j=1), axis_names={"i"},
                              in_specs=P(None, "i"), out_specs=P("i")))(rows)
  want = np.ones(4)
  for row in rows:
    want = want / np.sqrt(want + 1) / 2 + row
  assert_close(got, want)
  return len(traces)
