"""Random loops and custom rules under random transformations, against an unrolled Python loop."""

import os

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from helpers import assert_close, data

OPERATIONS = {
    "sine": lambda x, w: jnp.sin(x) * w,
    "mix": lambda x, w: jnp.tanh(jnp.outer(w, w[::-1]) @ x / 4),
    "swap": lambda x, w: x[::-1],
    "reset": lambda x, w: w,
    "branch": lambda x, w: lax.cond(w[0] > 1.5, lambda: x * w / 2, lambda: jnp.cos(x)),
}
# Each takes `body(x, w)` and returns a function of the same kind. Only the first two use `n`.
BLOCKS = ["while", "fori", "scan", "jit", "checkpoint", "custom_vjp", "both rules"]

programs = st.recursive(
    st.sampled_from(list(OPERATIONS)),
    lambda inner: st.tuples(st.sampled_from(BLOCKS), st.lists(inner, min_size=1, max_size=2)),
    max_leaves=3)
loops = st.tuples(st.sampled_from(BLOCKS[:2]), st.lists(programs, min_size=1, max_size=2))


def with_rules(body, both):
  f = jax.custom_vjp(body)
  # Integers are handed over, since a custom rule may not close over a tracer.
  f.defvjp(lambda *args: (f(*args), args), lambda args, g: jax.vjp(body, *args)[1](g))
  if both:
    f.defjvp(lambda primals, tangents: jax.jvp(body, primals, tangents))
  return f


def run(program, x, w, n, plain):
  if isinstance(program, str):
    return OPERATIONS[program](x, w)
  block, parts = program

  def body(x, w, n):
    for part in parts:
      x = run(part, x, w, n, plain)
    return x

  if plain:
    for _ in range({"while": n, "fori": n, "scan": 2}.get(block, 1)):
      x = body(x, w, n)
    return x
  match block:
    case "while":
      return lax.while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, body(c[1], w, n)), (0, x))[1]
    case "fori":
      return lax.fori_loop(0, n, lambda i, x: body(x, w, n), x)
    case "scan":
      return lax.scan(lambda x, _: (body(x, w, n), None), x, length=2)[0]
    case "jit" | "checkpoint":
      return getattr(jax, block)(body)(x, w, n)
  return with_rules(body, block == "both rules")(x, w, n)


def forward(f):
  return lambda x, w, n: jax.jvp(lambda x, w: f(x, w, n), (x, w), (w, x))[1]


def reverse(f):
  return lambda x, w, n: sum(jax.vjp(lambda x, w: f(x, w, n), x, w)[1](w))


@hypothesis.settings(max_examples=int(os.environ.get("RANDOM_PROGRAMS", "8")))
@hypothesis.given(loops, st.lists(st.sampled_from([reverse, forward]), min_size=1, max_size=2),
                  st.sampled_from([None, 0, 1, 2]), st.sampled_from([1, 200, 0]),
                  st.lists(st.integers(0, 3), min_size=2, max_size=2))
def test_against_the_unrolled_loop(program, modes, vmap_after, budget, counts):
  """`vmap_after` is the number of `modes` that lie inside vmap. The oracle loops instead."""
  def each(f):
    return lambda xs, ws, ns: jnp.stack([f(x, w, n) for x, w, n in zip(xs, ws, ns)])

  def transformed(plain):
    f = lambda x, w, n: run(program, x, w, n, plain)
    steps = list(modes)
    if vmap_after is not None:
      steps.insert(vmap_after, each if plain else jax.vmap)
    for step in steps:
      f = step(f)
    return f

  with jax.enable_x64(), jax.while_loop_grad_bytes(budget):
    x, w, n = data(2, 2).astype(float), data(2, 2, seed=1).astype(float), np.array(counts)
    if vmap_after is None:
      x, w, n = x[0], w[0], n.max()
    assert_close(jax.jit(transformed(False))(x, w, n), transformed(True)(x, w, n.tolist()),
                 rtol=1e-9, atol=1e-12)
