"""Random programs agree with the same program run without shard_map.

The oracle maps the mesh axes with vmap, which gives collectives their meaning and
knows nothing of varying types. `make test-sweep` runs many more programs.
"""

import dataclasses
import os

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
from jax import P, lax

from helpers import assert_close, data, mesh
from varying.oracle import host, run_safely

SIZE = 2  # Of each mesh axis, and of each device's vector.


@jax.custom_jvp
def host_sin(x):
  return host(np.sin, x)

host_sin.defjvps(lambda t, _, x: t * jnp.cos(x))


@jax.custom_vjp
def product(x, y):
  return x * y

product.defvjp(lambda x, y: (x * y, (x, y)), lambda saved, g: (g * saved[1], g * saved[0]))


def matrix(x):
  return jnp.outer(x, x) + jnp.eye(SIZE)


OPERATIONS = {
    "sin": lambda x, y: jnp.sin(x + y),
    "softplus": lambda x, y: jax.nn.softplus(x) - y,
    "callback": lambda x, y: host_sin(x) * y,
    "custom_vjp": lambda x, y: jnp.tanh(product(x, y)),
    "ldexp": lambda x, y: jnp.ldexp(x, (y > .3).astype(int) - 1),
    "solve": lambda x, y: jnp.linalg.solve(matrix(x), y),
    "cg": lambda x, y: jax.scipy.sparse.linalg.cg(matrix(x), y, tol=1e-7)[0],
    "cholesky": lambda x, y: jnp.linalg.cholesky(matrix(x)) @ jnp.cos(y),
}
COLLECTIVES = {
    "pmean": lax.pmean,
    "ppermute": lambda x, axis: lax.ppermute(x, axis, [(0, 1), (1, 0)]),
    "axis_index": lambda x, axis: x + lax.axis_index(axis),
}


@dataclasses.dataclass(frozen=True)
class Node:
  kind: str
  children: tuple = ()
  detail: object = None


@st.composite
def programs(draw, axes, variables, depth, collectives=True):
  def child(extra=0, collectives=collectives):
    return draw(programs(axes, variables + extra, depth - 1, collectives))

  if depth == 0 or (depth < 3 and draw(st.integers(0, 4)) == 0):
    # Counted from the innermost variable, so that carries get used.
    index = draw(st.none() | st.integers(1, variables) | st.integers(1, variables))
    return Node("constant") if index is None else Node("variable", detail=-index)
  kind = draw(st.sampled_from(["cond", "scan", "operation", "while", "switch", "wrap",
                               *["collective"] * collectives]))
  if kind == "operation":
    return Node(kind, (child(), child()), draw(st.sampled_from(list(OPERATIONS))))
  if kind == "collective":
    return Node(kind, (child(),), (draw(st.sampled_from(list(COLLECTIVES))),
                                   draw(st.sampled_from(axes))))
  if kind == "wrap":
    return Node(kind, (child(),), draw(st.sampled_from([jax.jit, jax.checkpoint])))
  if kind == "scan":
    return Node(kind, (child(), child(2), child(2)))
  # Devices may disagree on a predicate, so there can be no collective under it.
  if kind == "while":
    return Node(kind, (child(), child(1, False), child()))
  return Node(kind, (child(), child(0, False), child(0, False)))


def run(node, values):
  parts = [lambda *extra, child=child: run(child, [*values, *extra]) for child in node.children]
  match node.kind:
    case "constant":
      return jnp.array([.5, -.25])
    case "variable":
      return values[node.detail]
    case "operation":
      return OPERATIONS[node.detail](parts[0](), parts[1]())
    case "collective":
      return COLLECTIVES[node.detail[0]](parts[0](), node.detail[1])
    case "wrap":
      return node.detail(parts[0])()
    case "cond":
      return lax.cond(parts[0]()[0] > .3, parts[1], parts[2])
    case "switch":
      return lax.switch((parts[0]() > .3).sum(), [parts[1], parts[2], lambda: values[0]])
    case "scan":
      step = lambda carry, _: ((parts[1](*carry), parts[2](*carry)), carry[0])
      (first, second), history = lax.scan(step, (parts[0](), jnp.zeros(SIZE)), length=3)
      return jnp.sin(first + second + history.sum(0))
    case "while":
      # Reverse mode cannot enter a while loop, but must respect its result's type.
      trips = 1 + (parts[0]() > .3).sum()
      fixed = lax.stop_gradient(values)
      step = lambda _, carry: run(node.children[1], [*fixed, carry])
      return lax.fori_loop(0, trips, step, jnp.zeros(SIZE)) * parts[2]()


@st.composite
def cases(draw):
  axes = draw(st.sampled_from(["i", "ij"]))
  layouts = draw(st.lists(st.sampled_from(["", "i"] if axes == "i" else ["", "i", "j", "ij"]),
                          min_size=2, max_size=3))
  return axes, layouts, draw(programs(axes, len(layouts), 3))


@hypothesis.settings(max_examples=int(os.environ.get("RANDOM_PROGRAMS", 40)))
@hypothesis.given(cases())
def test_values_and_gradients(case):
  axes, layouts, program = case
  # An argument has one leading axis for each mesh axis that it varies over.
  args = [2 * data(*[SIZE] * len(layout), SIZE, seed=n) - 2.7 for n, layout in enumerate(layouts)]
  weights = data(*[SIZE] * len(axes), SIZE, seed=9)

  def body(*xs):
    return run(program, [x.reshape(SIZE) for x in xs]).reshape(*[1] * len(axes), SIZE)

  sharded = jax.shard_map(body, mesh=mesh(**dict.fromkeys(axes, SIZE)), out_specs=P(*axes),
                          in_specs=tuple(P(*layout) for layout in layouts))

  def mapped(*xs):
    f = lambda *xs: run(program, list(xs))
    for axis in reversed(axes):
      f = jax.vmap(f, axis_name=axis)
    shape = lambda layout: [*(SIZE if axis in layout else 1 for axis in axes), SIZE]
    return f(*(jnp.broadcast_to(x.reshape(shape(layout)), weights.shape)
               for x, layout in zip(xs, layouts)))

  def value_and_gradient(f):
    def both(*xs):
      value, pullback = jax.vjp(f, *xs)
      return value, pullback(jnp.asarray(weights))
    return both

  assert_close(run_safely(value_and_gradient(sharded), *args),
               jax.jit(value_and_gradient(mapped))(*args), rtol=1e-3, atol=1e-4)
