"""custom_vjp.defjvp. The two rules disagree on purpose, so each result shows which one ran."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from helpers import assert_close, data


def two_faced(jvp_first=False, **options):
  f = jax.custom_vjp(lambda x: x)
  steps = [lambda: f.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),), **options),
           lambda: f.defjvp(lambda xs, ts: (xs[0], ts[0] * xs[0]))]
  for step in steps[::-1] if jvp_first else steps:
    step()
  return f


@pytest.mark.parametrize("options", [{}, dict(jvp_first=True), dict(optimize_remat=True),
                                     dict(generic_batching=True)], ids=str)
def test_each_mode_uses_its_own_rule(options):
  f = two_faced(**options)
  assert jax.jvp(f, (3.,), (5.,)) == (3, 15)
  assert jax.vjp(f, 3.)[1](5.) == (1,)


@pytest.mark.parametrize("place", [
    jax.jit, jax.vmap, jax.checkpoint, lambda f: lambda x: lax.map(f, x),
    lambda f: lambda x: lax.fori_loop(0, jnp.int32(1), lambda i, y: f(y), x)])
def test_inside_other_transformations(place):
  f, x = place(two_faced()), data(2)
  assert_close(jax.jacfwd(f)(x), np.diag(x))
  assert_close(jax.grad(lambda x: 5 * f(x).sum())(x), np.ones(2))


def test_static_integer_and_pytree_arguments():
  f = jax.custom_vjp(lambda scale, tree, n: (scale * tree["x"] * n, n), nondiff_argnums=(0,))
  f.defvjp(lambda *args: (f(*args), None), lambda scale, _, g: (None, None))
  f.defjvp(lambda scale, xs, ts: (f(scale, *xs), (scale * ts[0]["x"] * xs[1], ts[1])))
  assert jax.jacfwd(lambda x: f(2., dict(x=x, y=1.), 3)[0])(1.) == 6


def test_a_custom_jvp_inside_still_gets_its_rule():
  inner = jax.custom_jvp(lambda x: x)
  jax.custom_vjp(inner).defjvp(lambda xs, ts: (xs[0], 7 * ts[0]))
  assert jax.grad(inner)(1.) == 7


def test_a_custom_vjp_around_it_does_not_inherit_the_rule():
  outer = jax.custom_vjp(two_faced())
  outer.defvjp(lambda x: (x, None), lambda _, g: (7 * g,))
  assert jax.jacfwd(outer)(3.) == 7


@pytest.mark.parametrize("rule, words", [
    (lambda xs, ts: ts[0], "must return a pair"),
    (lambda xs, ts: (xs[0], (ts[0], ts[0])), "structure"),
    (lambda xs, ts: (xs[0], jnp.ones(2) * ts[0]), r"type float32\[\], but has float32\[2\]")])
def test_a_malformed_rule_is_refused(rule, words):
  f = two_faced()
  f.defjvp(rule)
  with pytest.raises(TypeError, match=words):
    jax.jvp(f, (1.,), (1.,))
