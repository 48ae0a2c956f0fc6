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


def draws(name: str) -> np.ndarray:
  return getattr(scipy.stats, name).rvs(*FAMILIES[name], size=1000, random_state=0)


def program(name: str, kind: str) -> tuple[jax.stages.Wrapped, tuple[jax.Array, ...]]:
  f, parameters = log_density(jax.scipy.stats, name), FAMILIES[name]
  free = [i for i, p in enumerate(parameters, start=1) if isinstance(p, float)]
  if name.startswith("gumbel"):
    free.pop()  # Stock cannot differentiate the scale.
  gradient = jax.grad(lambda *args: f(*args).sum(), free)
  shape = (MANY,) if kind.endswith("arrays") else ()
  args = (jnp.asarray(np.resize(draws(name), MANY), np.float32),
          *(jnp.full(shape, p, np.float32) for p in parameters))
  return jax.jit(f if kind.startswith("value") else gradient), args


def export_all() -> dict[tuple[str, str], bytearray]:
  return {(name, kind): jax.export.export(f)(*args).serialize()
          for name in FAMILIES for kind in COMPILED for f, args in [program(name, kind)]}


def compiled_ratio(name: str, kind: str, stocks: bytearray) -> float:
  """Most calls take under a millisecond, and so differ more between processes than sides."""
  f, args = program(name, kind)
  sides = jax.jit(jax.export.deserialize(stocks).call), f
  return side_by_side.ratio_in_turns(*(functools.partial(g, *args) for g in sides))


def measure(is_fork: bool) -> Figures:
  figures = {}
  for name, parameters in FAMILIES.items():
    few = draws(name)[:FEW]
    for kind, library, x in (("eager", jax.scipy.stats, jnp.asarray(few, np.float32)),
                             ("SciPy", scipy.stats, few)):
      call = functools.partial(log_density(library, name), x, *parameters)
      figures[f"{name} {kind}"] = side_by_side.best_seconds(call, 50)
  return figures


def report(stock: Figures, fork: Figures) -> None:
  exported = side_by_side.from_stock(export_all)
  ratios = {kind: [compiled_ratio(name, kind, exported[name, kind]) for name in FAMILIES]
            for kind in COMPILED}
  ratios["eager"] = [fork[f"{name} eager"] / stock[f"{name} eager"] for name in FAMILIES]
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
