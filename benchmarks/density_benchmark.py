"""Log densities and their gradients: the fork's time as a multiple of stock's."""

import functools
import statistics
from collections.abc import Callable

import jax
import jax.numpy as jnp
import jax.scipy.stats
import numpy as np
import scipy.stats

import side_by_side
from side_by_side import Figures

MANY, FEW = 10**6, 100
PLACE = (.5, 2.)
# Parameters that are floats are differentiated.
CONTINUOUS = {
    "norm": PLACE, "cauchy": PLACE, "laplace": PLACE, "logistic": PLACE, "gumbel_r": PLACE,
    "gumbel_l": PLACE, "expon": PLACE, "uniform": PLACE, "t": (4.5, *PLACE), "gennorm": (1.5,),
    "gamma": (3.5, *PLACE), "chi2": (5., *PLACE), "beta": (2.5, 3.5, *PLACE),
    "pareto": (2.5, *PLACE), "truncnorm": (-1., 2., *PLACE), "vonmises": (2.,), "wrapcauchy": (.5,),
}
DISCRETE = {"bernoulli": (.3,), "binom": (20, .3), "nbinom": (4.5, .3), "geom": (.3,),
            "poisson": (6.5,), "betabinom": (20, 2.5, 3.5)}
FAMILIES: dict[str, tuple[float, ...]] = {**CONTINUOUS, **DISCRETE}
COMPILED = ("value", "gradient", "value, arrays", "gradient, arrays")


def log_density(library: object, name: str) -> Callable[..., jax.Array]:
  return getattr(getattr(library, name), "logpmf" if name in DISCRETE else "logpdf")


def measure_one(name: str) -> Figures:
  f, parameters = log_density(jax.scipy.stats, name), FAMILIES[name]
  draws = getattr(scipy.stats, name).rvs(*parameters, size=1000, random_state=0)
  x = jnp.asarray(np.resize(draws, MANY), np.float32)
  free = [i for i, p in enumerate(parameters, start=1) if isinstance(p, float)]
  if name.startswith("gumbel"):
    free.pop()  # Stock cannot differentiate the scale.
  gradient = jax.grad(lambda *args: f(*args).sum(), free)

  figures = {}
  for suffix, shape in (("", ()), (", arrays", (MANY,))):
    args = x, *(jnp.full(shape, p, np.float32) for p in parameters)
    for kind, g in (("value", f), ("gradient", gradient)):
      call = functools.partial(jax.jit(g), *args)
      figures[kind + suffix] = side_by_side.best_seconds(call, 7, seconds=.1)
  calls = {"eager": (f, x[:FEW]), "SciPy": (log_density(scipy.stats, name), draws[:FEW])}
  for kind, (g, few) in calls.items():
    figures[kind] = side_by_side.best_seconds(functools.partial(g, few, *parameters), 50)
  return figures


def measure(is_fork: bool) -> Figures:
  return {f"{name} {kind}": seconds for name in FAMILIES
          for kind, seconds in measure_one(name).items()}


def report(stock: Figures, fork: Figures) -> None:
  ratios = {kind: [fork[f"{name} {kind}"] / stock[f"{name} {kind}"] for name in FAMILIES]
            for kind in (*COMPILED, "eager")}
  ratios["eager / SciPy"] = [fork[f"{name} eager"] / fork[f"{name} SciPy"] for name in FAMILIES]
  print(f"Under jit on {MANY} points, with scalar or array parameters; eagerly on {FEW}.")
  print(f"{'':16}" + "".join(f"{kind:>18}" for kind in ratios))
  rows = [*zip(FAMILIES, zip(*ratios.values())),
          ("geometric mean", tuple(map(statistics.geometric_mean, ratios.values()))),
          ("worst", tuple(map(max, ratios.values())))]
  for name, row in rows:
    print(f"{name:16}" + "".join(f"{ratio:18.2f}" for ratio in row))


if __name__ == "__main__":
  side_by_side.run(measure, report)
