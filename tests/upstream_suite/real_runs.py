"""Whole programs on NumPyro, diffrax and Equinox. As a script, it prints their results."""

import json

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from numpyro.infer import MCMC, NUTS

# Rubin's eight schools (1981): the estimated effects of coaching, and their standard errors.
EFFECTS = np.array([28., 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15., 10, 16, 11, 9, 11, 10, 18])
RATES = (1.5, 1., 3., 1.)
Results = dict[str, list[float]]


def nuts() -> Results:
  def model() -> None:
    mean = numpyro.sample("mean", dist.Normal(0, 5))
    spread = numpyro.sample("spread", dist.Gamma(2., .5))
    with numpyro.plate("schools", len(EFFECTS)):
      effect = mean + spread * numpyro.sample("offset", dist.Normal())
      numpyro.sample("seen", dist.Normal(effect, ERRORS), obs=EFFECTS)

  sampler = MCMC(NUTS(model, target_accept_prob=.9), num_warmup=500, num_samples=4000,
                 progress_bar=False)
  sampler.run(jax.random.key(0))
  return {name: sampler.get_samples()[name].tolist() for name in ("mean", "spread")}


def solve() -> Results:
  def predators_and_prey(t: jax.typing.ArrayLike, y: jax.Array, rates: jax.Array) -> jax.Array:
    return y * jnp.stack([rates[0] - rates[1] * y[1], rates[3] * y[0] - rates[2]])

  def prey_at_end(rates: jax.Array) -> jax.Array:
    return diffrax.diffeqsolve(
        diffrax.ODETerm(predators_and_prey), diffrax.Tsit5(), 0., 5., .1, jnp.ones(2), rates,
        stepsize_controller=diffrax.PIDController(rtol=1e-6, atol=1e-6)).ys[0, 0]

  value, gradient = jax.jit(jax.value_and_grad(prey_at_end))(jnp.array(RATES))
  return {"prey": [float(value)], "gradient": gradient.tolist()}


def train() -> Results:
  x = jax.random.normal(jax.random.key(0), (256, 2))
  labels = (x[:, 0] * x[:, 1] > 0).astype(jnp.int32)
  model = eqx.nn.MLP(2, 2, 32, 2, jax.nn.silu, key=jax.random.key(1))
  optimizer = optax.adam(1e-2)

  @eqx.filter_value_and_grad
  def loss(model: eqx.nn.MLP) -> jax.Array:
    return -jax.nn.log_softmax(jax.vmap(model)(x))[jnp.arange(len(x)), labels].mean()

  @eqx.filter_jit
  def step(model: eqx.nn.MLP, state: optax.OptState) -> tuple[jax.Array, eqx.nn.MLP, object]:
    value, gradient = loss(model)
    updates, state = optimizer.update(gradient, state)
    return value, eqx.apply_updates(model, updates), state

  state, losses = optimizer.init(eqx.filter(model, eqx.is_array)), []
  for _ in range(200):
    value, model, state = step(model, state)
    losses.append(float(value))
  return {"losses": losses}


if __name__ == "__main__":
  print(json.dumps(nuts() | solve() | train()))
