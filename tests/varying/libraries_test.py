"""Other people's code inside shard_map, with no pcast."""

import diffrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

from helpers import assert_close, data
from varying.oracle import Varying, agrees, arrays, run_safely, sharded

RATES = Varying(data(3), 4 * data(3))


def test_flax_recurrent_network():
  model, x = nn.RNN(nn.GRUCell(3)), data(2, 1, 5, 2)
  leaves, tree = jax.tree.flatten(model.init(jax.random.key(0), x[0]))
  agrees(lambda x, *leaves: model.apply(tree.unflatten(leaves), x), Varying(*x), *leaves)


def test_optax_lbfgs_finds_each_devices_own_minimum():
  def fit(target):
    loss = lambda w: jnp.cosh(w - target).sum()
    optimiser = optax.lbfgs()

    def step(_, carry):
      w, state = carry
      value, slope = optax.value_and_grad_from_state(loss)(w, state=state)
      update, state = optimiser.update(slope, state, w, value=value, grad=slope, value_fn=loss)
      return optax.apply_updates(w, update), state

    return lax.fori_loop(0, 30, step, (jnp.zeros(3), optimiser.init(jnp.zeros(3))))[0]

  assert_close(run_safely(sharded(fit, [RATES]), *arrays([RATES])), RATES.stacked, atol=2e-3)


@pytest.mark.parametrize("adjoint", [
    diffrax.ForwardMode(),
    pytest.param(diffrax.RecursiveCheckpointAdjoint(), marks=pytest.mark.xfail(
        raises=ValueError, reason="Equinox's loop compares the types of its carry itself")),
])
def test_diffrax_with_adaptive_steps(adjoint):
  def solve(rate):
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, y, rate: -rate * y), diffrax.Tsit5(), 0., 1., .1, jnp.ones(3),
        rate, stepsize_controller=diffrax.PIDController(1e-6, 1e-6), adjoint=adjoint).ys[0]

  assert_close(jax.jit(sharded(solve, [RATES]))(*arrays([RATES])), np.exp(-RATES.stacked),
               atol=1e-5)
