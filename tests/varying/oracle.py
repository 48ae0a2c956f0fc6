"""Compares a function inside shard_map with the same function run shard by shard."""

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from jax import P

from helpers import assert_close, mesh

DEVICES = 2


class Varying:
  """An argument with one value for each device along axis "i". Others are replicated."""

  def __init__(self, *values):
    self.stacked = np.asarray(values)
    assert len(self.stacked) == DEVICES


def arrays(args):
  return [jnp.asarray(x.stacked if isinstance(x, Varying) else x) for x in args]


def sharded(f, args):
  """`f` under shard_map, with its results stacked by device."""
  varies = [isinstance(x, Varying) for x in args]

  def body(*xs):
    out = f(*(x[0] if v else x for x, v in zip(xs, varies)))
    return jax.tree.map(lambda y: jnp.asarray(y)[None], out)

  return jax.shard_map(body, mesh=mesh(i=DEVICES), out_specs=P("i"),
                       in_specs=tuple(P("i") if v else P() for v in varies))


def looped(f, args):
  def run(*xs):
    outs = [f(*(x[d] if isinstance(arg, Varying) else x for x, arg in zip(xs, args)))
            for d in range(DEVICES)]
    return jax.tree.map(lambda *ys: jnp.stack(ys), *outs)
  return run


def _is_float(x):
  return jnp.issubdtype(x.dtype, jnp.floating)


def gradient(f):
  """The gradient, in all float arguments, of a loss that weighs devices differently."""
  def loss(*xs):
    ys = filter(_is_float, jax.tree.leaves(f(*xs)))
    return sum(jnp.tanh(y.T * jnp.array([.1, .3])).sum() for y in ys)
  return lambda *xs: jax.grad(loss, [i for i, x in enumerate(xs) if _is_float(x)])(*xs)


def divergent_collectives(jaxpr, divergent=frozenset()):
  """The psums that sit under a predicate varying over their own axes. Each could hang."""
  found = []
  for eqn in jaxpr.eqns:
    name, inner = eqn.primitive.name, divergent
    if name.startswith("psum") and divergent & set(eqn.params["axes"]):
      found.append(eqn)
    if name in ("cond", "while"):
      predicate = eqn.invars[0] if name == "cond" else eqn.params["cond_jaxpr"].outvars[0]
      inner |= predicate.aval.mat.varying
    for sub in jax.extend.core.jaxprs_in_params(eqn.params):
      found += divergent_collectives(sub, inner)
  return found


def run_safely(f, *xs):
  with jax.enable_checks(True):
    traced = jax.jit(f).trace(*xs)
  assert not divergent_collectives(traced.jaxpr)
  return traced.lower().compile()(*xs)


def agrees(f, *args, order=1, rtol=1e-4):
  """Checks values, and derivatives up to `order`, taken outside the shard_map."""
  got, want = sharded(f, args), looped(f, args)
  for _ in range(order + 1):
    assert_close(run_safely(got, *arrays(args)), jax.jit(want)(*arrays(args)), rtol, atol=1e-5)
    got, want = _flat(gradient(got)), _flat(gradient(want))


def _flat(f):
  """Makes gradients look like results, with one row for each device."""
  return lambda *xs: jnp.stack([jnp.concatenate([y.ravel() for y in f(*xs)])] * DEVICES)


def varying_axes(f, in_specs, **axes):
  """The axes that each result of `f` varies over, for scalar arguments."""
  seen = []

  def body(*xs):
    out = f(*(x[0] for x in xs))
    seen.append(jax.tree.map(lambda y: "".join(sorted(jax.typeof(y).mat.varying)), out))

  jax.eval_shape(jax.shard_map(body, mesh=mesh(**axes), in_specs=in_specs, out_specs=None),
                 *[jnp.ones(4)] * len(in_specs))
  return seen[-1]


def host(function, x, *rest):
  """An elementwise NumPy function as a pure_callback."""
  return jax.pure_callback(lambda *xs: function(*map(np.asarray, xs)),
                           jax.ShapeDtypeStruct(x.shape, x.dtype), x, *rest,
                           vmap_method="broadcast_all")
