"""Calls of other libraries as their users write them, and the ways to run each across devices.

A row is a function of `k`, which each problem has for itself, and `w`, which all share.
Starting values are constants, as they usually are.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import blackjax
import diffrax as dfx
import equinox as eqx
import equinox.internal as eqxi
import flax.linen as nn
import jax
import jax.numpy as jnp
import lineax as lx
import numpy as np
import numpyro
import optax
import optimistix as optx
from jax import P, lax

from helpers import mesh

K, W = np.float32([.6, 1.1, 2.3, 3.4]), np.float32(1.3)
WEIGHTS = np.float32([1., -.5, .7, 2.])


@dataclasses.dataclass(frozen=True)
class Row:
  f: Callable
  reverse: bool = True  # Whether the call has a reverse derivative, on one device.


def ode(k, w, solver, adjoint=dfx.RecursiveCheckpointAdjoint(), **options):  # noqa: B008
  field = lambda t, y, args: jnp.stack([args[1] * y[1], -args[0] * jnp.sin(y[0]) - .1 * y[1]])
  options = dict(stepsize_controller=dfx.PIDController(1e-5, 1e-5), max_steps=256) | options
  return dfx.diffeqsolve(dfx.ODETerm(field), solver, 0., 1., .1, jnp.array([1., 0.]), (k, w),
                         adjoint=adjoint, **options).ys


def sde(k, w):
  key = jax.random.fold_in(jax.random.key(0), (10 * k).astype(int))
  noise = dfx.ControlTerm(lambda t, y, _: .1 * w * y, dfx.VirtualBrownianTree(0., 1., .01, (), key))
  terms = dfx.MultiTerm(dfx.ODETerm(lambda t, y, _: -k * y), noise)
  return dfx.diffeqsolve(terms, dfx.Heun(), 0., 1., .1, 1., max_steps=16).ys


def event(k, w):
  stop = dfx.Event(lambda t, y, args, **_: y - .7, optx.Newton(1e-5, 1e-5))
  return dfx.diffeqsolve(dfx.ODETerm(lambda t, y, _: -k * w * y), dfx.Tsit5(), 0., 2., .1, 1.,
                         event=stop, max_steps=32).ts


def cubic(y, args):
  return y ** 3 + args[1] * y[::-1] / 4 - args[0] * jnp.array([1., 2.])


def bowl(y, args):
  return jnp.sum(jnp.cosh(y - args[0] / 3) + args[1] * y ** 2)


def misfit(y, args):
  t = jnp.linspace(0, 1, 4)
  return 2 * y[0] * jnp.exp(y[1] * t) - args[0] - args[1] * t


def optimised(routine, f, solver, k, w, **options):
  return routine(f, solver, jnp.ones(2), (k, w), **options).value


def matrix(k, w):
  return jnp.array([[4., 1., 0.], [1., 3., 1.], [0., 1., 5.]]) * w + k * jnp.eye(3)


def solved(solver, k, w, tags=()):
  return lx.linear_solve(lx.MatrixLinearOperator(matrix(k, w), tags), jnp.arange(3.), solver).value


def matrix_free(solver, k, w):
  operator = lx.FunctionLinearOperator(lambda v: (3 + k) * v + w * jnp.cumsum(v),
                                       jax.ShapeDtypeStruct((3,), jnp.float32))
  return lx.linear_solve(operator, jnp.arange(3.), solver).value


def jacobian_solve(k, w):
  operator = lx.JacobianLinearOperator(cubic, jnp.ones(2), (k, w * k))
  return lx.linear_solve(operator, jnp.arange(2.), lx.QR()).value


def equinox_loop(kind, k, w):
  step = lambda carry: (carry[0] + 1, jnp.sin(w * carry[1]) + k)
  return eqxi.while_loop(lambda carry: carry[0] < 2 * k, step, (0, 1.), max_steps=16, kind=kind)[1]


def equinox_scan(k, w):
  step = lambda total, x: (jnp.sin(w * total) + k * x, total)
  return eqxi.scan(step, 1., jnp.arange(4.), kind="checkpointed")[1]


def lbfgs(k, w):
  loss, optimiser = lambda y: bowl(y, (k, w)), optax.lbfgs()

  def step(_, carry):
    y, state = carry
    value, slope = optax.value_and_grad_from_state(loss)(y, state=state)
    update, state = optimiser.update(slope, state, y, value=value, grad=slope, value_fn=loss)
    return optax.apply_updates(y, update), state

  return lax.fori_loop(0, 10, step, (jnp.ones(2), optimiser.init(jnp.ones(2))))[0]


def chain(k):
  """Each chain has its own key, and draws its start from it."""
  key = jax.random.fold_in(jax.random.key(0), (10 * k).astype(int))
  return key, jax.random.normal(key, (2,))


def blackjax_nuts(k, w):
  key, start = chain(k)
  nuts = blackjax.nuts(lambda y: -bowl(y, (k, w)), .2, jnp.ones(2), max_num_doublings=4)
  step = lambda state, key: (nuts.step(key, state)[0], state.position)
  return lax.scan(step, nuts.init(start), jax.random.split(key, 3))[1]


def numpyro_nuts(k, w):
  key, start = chain(k)
  nuts = numpyro.infer.NUTS(potential_fn=lambda y: bowl(y, (k, w)), max_tree_depth=4, step_size=.2)
  step = lambda state, _: (nuts.sample(state, (), {}), state.z)
  return lax.scan(step, nuts.init(key, 0, start, (), {}), length=3)[1]


def recurrent(cell, k, w):
  model, x = nn.RNN(cell), k * jnp.linspace(0, 1, 6).reshape(1, 3, 2)
  parameters = model.init(jax.random.key(0), jnp.zeros(x.shape))
  return model.apply(jax.tree.map(lambda p: w * p, parameters), x)


def row(f, *args, reverse=True, **options):
  return Row(functools.partial(f, *args, **options), reverse)


TOLERANCES = dict(rtol=1e-5, atol=1e-5)
ROWS = {
    "diffrax explicit": row(ode, solver=dfx.Tsit5(), saveat=dfx.SaveAt(ts=np.float32([.5, 1.]))),
    "diffrax fixed steps": row(ode, solver=dfx.Heun(), stepsize_controller=dfx.ConstantStepSize()),
    "diffrax implicit": row(ode, solver=dfx.Kvaerno3()),
    "diffrax stochastic": row(sde),
    "diffrax event": row(event),
    "diffrax DirectAdjoint": row(ode, solver=dfx.Bosh3(), adjoint=dfx.DirectAdjoint()),
    "diffrax BacksolveAdjoint": row(ode, solver=dfx.Bosh3(), adjoint=dfx.BacksolveAdjoint()),
    "diffrax BacksolveAdjoint, own end times": Row(lambda k, w: dfx.diffeqsolve(
        dfx.ODETerm(lambda t, y, args: -args[0] * jnp.sin(args[1] * y)), dfx.ReversibleHeun(), 0.,
        lax.stop_gradient(k) / 3, .25, 1., (k, w), adjoint=dfx.BacksolveAdjoint()).ys),
    "diffrax ForwardMode": row(ode, solver=dfx.Bosh3(), adjoint=dfx.ForwardMode(), reverse=False),
    "diffrax ImplicitAdjoint": Row(lambda k, w: dfx.diffeqsolve(
        dfx.ODETerm(lambda t, y, args: args[1] - args[0] * y), dfx.Bosh3(), 0., jnp.inf, None, 0.,
        (k, w), stepsize_controller=dfx.PIDController(1e-6, 1e-6), adjoint=dfx.ImplicitAdjoint(),
        event=dfx.Event(dfx.steady_state_event(1e-3, 1e-3))).ys),
    "optimistix Newton": row(optimised, optx.root_find, cubic, optx.Newton(**TOLERANCES)),
    "optimistix BFGS": row(optimised, optx.minimise, bowl, optx.BFGS(**TOLERANCES)),
    "optimistix checkpointed BFGS": row(optimised, optx.minimise, bowl, optx.BFGS(1e-3, 1e-3),
                                        adjoint=optx.RecursiveCheckpointAdjoint()),
    "optimistix Levenberg-Marquardt": row(optimised, optx.least_squares, misfit,
                                          optx.LevenbergMarquardt(1e-4, 1e-4)),
    "optimistix fixed point": row(optimised, optx.fixed_point,
                                  lambda y, args: jnp.cos(y) / (1 + args[0]) + args[1],
                                  optx.FixedPointIteration(**TOLERANCES)),
    "lineax LU": row(solved, lx.LU()),
    "lineax CG": row(solved, lx.CG(**TOLERANCES), tags=lx.positive_semidefinite_tag),
    "lineax matrix-free GMRES": row(matrix_free, lx.GMRES(**TOLERANCES)),
    "lineax normal equations": row(matrix_free, lx.Normal(lx.CG(**TOLERANCES))),
    "lineax Jacobian": row(jacobian_solve),
    "equinox checkpointed loop": row(equinox_loop, "checkpointed"),
    "equinox bounded loop": row(equinox_loop, "bounded"),
    "equinox scan": row(equinox_scan),
    "equinox error_if": Row(lambda k, w: k * eqx.error_if(w, k < 0, "negative")),
    "optax L-BFGS": row(lbfgs, reverse=False),
    "blackjax NUTS": row(blackjax_nuts, reverse=False),
    "numpyro NUTS": row(numpyro_nuts, reverse=False),
    "flax LSTM": row(recurrent, nn.LSTMCell(2)),
}


def under_vmap(f, k, w):
  return jax.vmap(f, (0, None))(k, w)


def one_problem_a_device(f, k, w):
  body = lambda k, w: jax.tree.map(lambda y: y[None], f(k[0], w))
  return jax.shard_map(body, mesh=mesh(i=4), in_specs=(P("i"), P()), out_specs=P("i"))(k, w)


def two_problems_a_device(f, k, w):
  """Under an explicit context mesh, with the shared parameter closed over."""
  return jax.shard_map(lambda k: under_vmap(f, k, w), out_specs=P("i"))(k)


def total(y):
  return jnp.sin(y).sum()


def values(spread, f, k, w):
  return spread(f, k, w)


def gradient_outside(spread, f, k, w):
  loss = lambda k, w: (spread(lambda k, w: total(f(k, w)), k, w) * WEIGHTS).sum()
  return jax.grad(loss, (0, 1))(k, w)


def gradient_inside(spread, f, k, w):
  """In a body, the gradient in `w` is the sum over devices, and each reports it in full."""
  own, shared = spread(jax.grad(lambda k, w: total(f(k, w)), (0, 1)), k, w)
  devices = {under_vmap: 1, one_problem_a_device: 4, two_problems_a_device: 2}[spread]
  return own, shared.sum() / devices


def program(mode, spread, f):
  """A context, a function and its arguments."""
  run = jax.jit(functools.partial(mode, spread, f))
  if spread is not two_problems_a_device:
    return contextlib.nullcontext(), run, (K, W)
  explicit = mesh(i=2, explicit=True)
  place = lambda x, spec: jax.device_put(x, jax.NamedSharding(explicit, spec))
  return jax.set_mesh(explicit), run, (place(K, P("i")), place(W, P()))


MODES = {"values": values, "grad outside": gradient_outside, "grad inside": gradient_inside}
MESHES = {"automatic": one_problem_a_device, "explicit": two_problems_a_device}
