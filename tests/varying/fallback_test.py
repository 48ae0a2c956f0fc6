"""A body is run again with stock's types only where that can be the cure."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

from helpers import assert_close, mesh
from varying.oracle import host

X = np.float32([2, 2])
eager_and_jit = pytest.mark.parametrize("stage", [lambda f: f, jax.jit], ids=["eager", "jit"])


def per_device(f, out="i"):
  return jax.shard_map(f, mesh=mesh(i=2), in_specs=P("i"), out_specs=P(out))


def refuse(x):
  raise ValueError("bad batch")


@eager_and_jit
@pytest.mark.parametrize("widens", [False, True])
@pytest.mark.parametrize("fault", [
    refuse, jax.jit(refuse), lambda x: int("bad"), lambda x: x * None, lambda x: jnp.sin(None),
    lambda x: jnp.ones(2) + jnp.ones(3), lambda x: np.ones(3).reshape(2)])
def test_error_that_is_not_about_types_is_raised_at_once(fault, widens, stage):
  jax.eval_shape(per_device(lambda x: host(np.sin, x)), X)
  steps = [jnp.sin, fault]

  def body(x):
    return steps.pop()(host(np.sin, x) if widens else x)

  with pytest.raises((TypeError, ValueError)):
    stage(per_device(body))(X)
  assert steps == [jnp.sin]


@eager_and_jit
def test_type_error_without_a_wider_type_is_raised_at_once(stage):
  jax.eval_shape(per_device(lambda x: host(np.sin, x)), X)
  runs = []
  with pytest.raises(ValueError, match="replication"):
    stage(per_device(lambda x: runs.append(x) or x, None))(X)
  assert len(runs) == 1


def double(x):
  return host(lambda x: 2 * x, x)


def scanned(x):
  return lax.scan(doubling_step, None, x[None])[1][0]


def doubling_step(_, x):
  return None, double(x)


@eager_and_jit
@pytest.mark.parametrize("f", [
    jax.jit(double),
    jax.jit(double, inline=True),
    jax.jit(jax.checkpoint(double)),
    jax.vmap(jax.jit(double)),
    scanned,
    jax.jit(lambda x: lax.cond(x[0] > 0, lambda: jnp.full(1, 4.), lambda: jnp.ones(1))),
    jax.jit(lambda x: lax.while_loop(lambda c: c[0] < 2 * x[0], lambda c: c + 1, jnp.ones(1))),
    lambda x: jnp.ldexp(jnp.ones(1), x.astype(int)),
], ids=["jit", "inline", "remat", "vmap", "scan", "cond", "while", "ldexp"])
def test_cached_trace_falls_back_every_time(f, stage):
  for _ in range(2):
    with pytest.warns(UserWarning, match="as replicated"):
      assert_close(stage(per_device(lambda x: f(x), None))(X), [4.])


def test_function_that_reads_types_gets_stocks():
  def body(x):
    if jax.typeof(y := double(x)).manual_axis_type.varying:
      raise ValueError("expected a replicated value")
    return y

  with pytest.warns(UserWarning, match="as replicated"):
    assert_close(jax.jit(per_device(body))(X), 2 * X)


def test_type_error_that_is_raised_again_in_other_words():
  def body(x):
    try:
      return jax.random.gamma(jax.random.key(0), double(x))
    except (TypeError, ValueError) as error:
      raise ValueError("cannot sample") from error

  with pytest.warns(UserWarning, match="as replicated"):
    jax.eval_shape(per_device(body), X)
