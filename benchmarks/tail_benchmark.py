"""Relative error in the tails, against mpmath, for stock, the fork and SciPy.

Writes docs/tail_error.svg.
"""

import math
import pathlib
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.scipy.stats
import matplotlib.figure
import mpmath as mp
import numpy as np
import scipy.stats

import side_by_side
from side_by_side import Figures

PLOT = pathlib.Path(__file__).parents[1] / "docs" / "tail_error.svg"
BEST, WORST = 1e-17, 1.  # An infinite or NaN result counts as the worst.


class Panel(NamedTuple):
  function: str
  call: str
  points: np.ndarray
  arguments: Callable[[np.ndarray], tuple[np.ndarray | float, ...]]
  exact: Callable[[mp.mpf], mp.mpf]


PANELS = [
    Panel("gamma.logsf", "(x, 3.5)", np.geomspace(1, 1e5, 41), lambda x: (x, 3.5),
          lambda x: mp.log(mp.gammainc(3.5, x, regularized=True))),
    Panel("beta.logcdf", "(0.25, x, 3.5)", np.geomspace(1, 1e5, 41), lambda x: (.25, x, 3.5),
          lambda x: mp.log(mp.betainc(x, 3.5, 0, .25, regularized=True))),
    Panel("gumbel_r.logsf", "(x)", np.geomspace(1, 1e4, 41), lambda x: (x,),
          lambda x: mp.log(-mp.expm1(-mp.exp(-x)))),
    Panel("cauchy.logcdf", "(-x)", np.geomspace(1, 1e20, 41), lambda x: (-x,),
          lambda x: mp.log(mp.acot(x) / mp.pi)),
    Panel("poisson.logpmf", "(x, x)", np.geomspace(1, 1e15, 41).round(), lambda x: (x, x),
          lambda x: x * mp.log(x) - x - mp.loggamma(x + 1)),
    Panel("binom.logpmf", "(x, 4 x, 0.25)", np.geomspace(1, 1e15, 41).round(),
          lambda x: (x, 4 * x, .25),
          lambda x: mp.log(mp.binomial(4 * x, x)) + x * mp.log(.25) + 3 * x * mp.log(.75)),
]


def errors(library: object, panel: Panel) -> list[float]:
  family, method = panel.function.split(".")
  with np.errstate(all="ignore"), jax.enable_x64(), mp.workdps(50):
    values = np.asarray(getattr(getattr(library, family), method)(*panel.arguments(panel.points)))
    found = [float(abs(float(y) / panel.exact(mp.mpf(x)) - 1)) for x, y in zip(panel.points, values)]
  return [min(max(error, BEST), WORST) if math.isfinite(error) else WORST for error in found]


def measure(is_fork: bool) -> Figures:
  return {f"{panel.function} {i}": error for panel in PANELS
          for i, error in enumerate(errors(jax.scipy.stats, panel))}


def report(stock: Figures, fork: Figures) -> None:
  figure = matplotlib.figure.Figure(figsize=(10, 5.5), layout="constrained")
  print(f"{'largest relative error':32}{'stock':>10}{'SciPy':>10}{'fork':>10}")
  for axes, panel in zip(figure.subplots(2, 3, sharey=True).flat, PANELS):
    curve = lambda side, panel=panel: [side[f"{panel.function} {i}"] for i in range(len(panel.points))]
    curves = {"stock JAX": curve(stock), "SciPy": errors(scipy.stats, panel), "this fork": curve(fork)}
    for (label, values), style in zip(curves.items(), ("-", "--", "-")):
      axes.loglog(panel.points, values, style, label=label)
    axes.set(title=panel.function + panel.call, xlabel="x")
    print(f"{panel.function + panel.call:32}" + "".join(f"{max(c):10.0e}" for c in curves.values()))
  figure.axes[0].legend()
  figure.supylabel("relative error in float64 (1: no digit is right)")
  with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
    figure.savefig(PLOT, metadata={"Date": None})


if __name__ == "__main__":
  side_by_side.run(measure, report)
