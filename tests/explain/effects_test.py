"""The function runs once, as it would anyway."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback

from explain.tagged import eager_and_jit, explain

both = pytest.mark.parametrize("wrap", eager_and_jit, ids=["eager", "jit"])


def test_python_branches_on_values():
  def f(x):
    while x > 0:
      x = x - 1
    return jnp.sqrt(x)  # origin
  assert explain("domain", jax.grad(f), 2.5).origin.operands == (-0.5,)


@both
def test_callbacks_run_once(wrap):
  seen = []

  def f(x):
    def step(c, i):
      jax.debug.callback(lambda i: seen.append(int(i)), i, ordered=True)
      io_callback(lambda i: seen.append(-int(i)), None, i, ordered=True)
      return jnp.log(c), None  # origin
    return lax.scan(step, x, jnp.arange(1, 4))[0]

  explain("domain", wrap(f), 0.5)
  jax.effects_barrier()
  assert sorted(seen) == [-3, -2, -1, 1, 2, 3]


def test_result_of_an_io_callback_is_kept():
  values = [np.float32(-4)]
  read = lambda: io_callback(values.pop, jax.ShapeDtypeStruct((), np.float32))
  report = explain("domain", jax.jit(lambda: jnp.sqrt(read())))  # origin
  assert report.origin.operands == (-4,)


def test_io_callback_in_a_loop_is_opaque():
  values = [np.float32(-4)] * 2

  def step(i, c):
    x = io_callback(values.pop, jax.ShapeDtypeStruct((), np.float32))  # origin
    return c + jnp.sqrt(x)
  explain("opaque", jax.jit(lambda c: lax.fori_loop(0, 2, step, c)), 0.0)


def test_nothing_is_donated():
  x = jnp.array([-1.0, 1.0])
  explain("domain", jax.jit(lambda x: jnp.sqrt(x), donate_argnums=0), x)  # origin
  assert not x.is_deleted()


@both
def test_refs(wrap):
  def f(counter, x):
    counter[...] += 1
    scratch = jax.new_ref(jnp.log(-x))  # harmless
    scratch[...] = jnp.sqrt(x - counter[...])  # origin
    return scratch[1]

  counter = jax.new_ref(jnp.float32(2))
  assert explain("domain", wrap(f), counter, jnp.ones(2)).origin.operands == (-2,)
  assert counter[...] == 3


def test_value_that_a_jit_closes_over():
  def f(x):
    root = jnp.sqrt(x)  # origin
    return jax.jit(lambda y: y * root)(2.0)
  explain("domain", f, -1.0)


def test_nothing_is_left_behind():
  f = jax.jit(jax.grad(lambda x: jax.vmap(jnp.sqrt)(x * x - 2).sum()))
  x = jnp.ones(2)
  before = f.lower(x).as_text()
  assert jax.debug.explain_nan(f, x)
  assert f.lower(x).as_text() == before


def test_a_ref_behind_a_barrier():
  def f(x):
    ref = jax.new_ref(x)
    y, _ = lax.optimization_barrier((x, ref))
    return jnp.sqrt(-y * ref[...])  # origin

  assert explain("domain", f, 1.).origin.operands == (-1,)
