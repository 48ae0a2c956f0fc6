"""The methods of `jax.scipy.stats` that stock has too. Only the numerics table judges the rest."""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
import mpmath as mp
import numpy as np

from differential.call import SINCE_0_12_2, TABLE, Call, Operand, as_operands, count, public

inf = math.inf


@dataclasses.dataclass(frozen=True)
class Family:
  methods: str
  variate: Callable = lambda s, *shapes: s.real()  # At loc = 0 and scale = 1.
  shapes: Callable = lambda s: ()
  support: Callable = lambda *shapes: (-inf, inf)
  valid: Callable = lambda *shapes: all(shape > 0 for shape in shapes)


def parameters(n, decades=inf):
  return lambda s: [s.parameter(decades) for _ in range(n)]


def near(s, anywhere, mean, variance):
  return s.mix(anywhere, s.around(mean, np.sqrt(abs(variance))))


def counts_near(s, mean, variance):
  return np.floor(abs(near(s, s.count(), mean, variance))) - s.with_edges(0., 1, .5)


def interval(s):
  low = s.real(2, edges=(0, -1, 1))
  return s.with_edges(low, -inf), s.rounded(low + s.positive(2, edges=(1, 2, inf)))


def within(s, low, high):
  low, high = np.maximum(low, -200), np.minimum(high, 200)
  return s.mix(low + s.unit() * (high - low), np.clip(s.real(1), low, high), .3)


DENSITY, MASS, TAILS = "logpdf pdf", "logpmf pmf", "cdf logcdf sf logsf"
half_line, unit_interval = lambda *shapes: (0, inf), lambda *shapes: (0, 1)

FAMILIES = dict(
    norm=Family(f"{DENSITY} {TAILS} ppf isf"),
    cauchy=Family(f"{DENSITY} {TAILS} ppf isf"),
    laplace=Family(f"{DENSITY} cdf"),
    logistic=Family(f"{DENSITY} cdf sf ppf isf"),
    gumbel_l=Family(f"{DENSITY} {TAILS} ppf", lambda s: s.real(3)),
    gumbel_r=Family(f"{DENSITY} {TAILS} ppf", lambda s: s.real(3)),
    t=Family(DENSITY, shapes=parameters(1)),
    gennorm=Family(f"{DENSITY} cdf", lambda s, beta: s.real(4), parameters(1, 1.5)),
    expon=Family(f"{DENSITY} {TAILS} ppf", lambda s: s.positive(), support=half_line),
    gamma=Family(f"{DENSITY} {TAILS}", lambda s, a: near(s, s.positive(), a, a),
                 parameters(1, 6), half_line),
    chi2=Family(f"{DENSITY} {TAILS}", lambda s, n: near(s, s.positive(), n, 2 * n),
                parameters(1, 6), half_line),
    beta=Family(f"{DENSITY} {TAILS}",
                lambda s, a, b: near(s, s.unit(), a / (a + b), a * b / (a + b) ** 3),
                parameters(2, 6), unit_interval),
    pareto=Family(f"{DENSITY} {TAILS} ppf", lambda s, b: 1 + s.positive(), parameters(1, 4),
                  lambda b: (1, inf)),
    uniform=Family(f"{DENSITY} cdf ppf", lambda s: s.unit(), support=unit_interval),
    truncnorm=Family(f"{DENSITY} {TAILS}" + " ppf isf" * SINCE_0_12_2, within, interval,
                     lambda a, b: (a, b), lambda a, b: a < b),
    vonmises=Family(DENSITY, lambda s, kappa: s.real(1), parameters(1, 7),
                    valid=lambda kappa: kappa >= 0),
    wrapcauchy=Family(DENSITY, lambda s, c: 6.28 * s.unit(), lambda s: [s.unit()],
                      lambda c: (0, 2 * mp.pi), lambda c: 0 < c < 1),
    bernoulli=Family(f"{MASS} cdf ppf", lambda s, p: np.round(s.unit()), lambda s: [s.unit()],
                     unit_interval, lambda p: 0 <= p <= 1),
    binom=Family(MASS, lambda s, n, p: counts_near(s, n * p, n * p * (1 - p)),
                 lambda s: [s.count(), s.unit()], lambda n, p: (0, n),
                 lambda n, p: n >= 0 and 0 <= p <= 1),
    nbinom=Family(MASS, lambda s, n, p: counts_near(s, n * (1 - p) / p, n * (1 - p) / p ** 2),
                  lambda s: [s.parameter(6), s.unit()], half_line,
                  lambda n, p: n > 0 and 0 < p <= 1),
    geom=Family(MASS, lambda s, p: counts_near(s, 1 / p, 1 / p ** 2), lambda s: [s.unit()],
                lambda p: (1, inf), lambda p: 0 < p <= 1),
    poisson=Family(f"{MASS} cdf", lambda s, mu: counts_near(s, mu, mu), parameters(1, 6),
                   half_line, lambda mu: mu >= 0),
    betabinom=Family(MASS, lambda s, n, a, b: np.round(n * s.unit()),
                     lambda s: [s.count(), *parameters(2)(s)], lambda n, a, b: (0, n),
                     lambda n, a, b: n >= 0 and a > 0 and b > 0),
)

# A method's values below the support and above it.
OUTSIDE = dict(pdf=(0, 0), pmf=(0, 0), logpdf=(-inf, -inf), logpmf=(-inf, -inf),
               cdf=(0, 1), logcdf=(-inf, 0), sf=(1, 0), logsf=(0, -inf))


def univariate(name, method, source):
  family, row = FAMILIES[name], TABLE[f"stats.{name}.{method}"]
  discrete, quantile = "pmf" in family.methods, method in ("ppf", "isf")
  shapes = list(family.shapes(source))
  n_shapes, n_place = len(shapes), len(row.ordinary[0]) - len(shapes) - 1

  place = []
  if n_place and source.chance(.6):
    place = ([np.round(source.real(1, edges=[0]))] if discrete
             else [source.real(3, edges=(0, 1, -2)), source.parameter()])
  loc, scale = (*place, *(0, 1)[len(place):])
  x = source.unit() if quantile else source.rounded(loc + scale * family.variate(source, *shapes))
  operands = as_operands([x, *shapes, *place])
  if discrete:
    counts = [0] * (not quantile) + [1] * (name in ("binom", "betabinom")) + [-1] * len(place)
    for i in counts:
      operands[i] = count(source, operands[i].values)

  def split(rest):
    place = rest[n_shapes:]
    return rest[:n_shapes], *place, *(0, 1)[len(place):]

  def is_valid(x, *rest):
    shapes, _, scale = split(rest)
    return not any(map(mp.isnan, (x, *rest))) and scale > 0 and family.valid(*shapes)

  def domain(x, *rest):
    return is_valid(x, *rest) and (not quantile or 0 < x < 1)

  def reference(*lane):
    return row.reference(*lane) if is_valid(*lane) else math.nan

  def exact(x, *rest):
    shapes, loc, scale = split(rest)
    if not quantile:
      z, (low, high) = (x - loc) / scale, family.support(*shapes)
      if discrete and not mp.isint(z) and mp.isfinite(z):
        if "pmf" in method:
          return OUTSIDE[method][0]
        x = z = mp.floor(z)
        x += loc
      on_top = z == high and method in TAILS.split()
      if z < low or z > high or on_top or mp.isinf(z):
        return OUTSIDE[method][bool(z >= high)]
    return row.exact(x, *shapes, *(loc, scale)[:n_place])

  return Call(public(row.name), operands, exact, reference, domain, distribution=True)


def proportions(source, size):
  weights = source.positive(4, (*source.batch, size), edges=(0, 1))
  weights[..., 0] += weights.sum(-1) == 0
  return source.rounded(weights / weights.sum(-1, keepdims=True))


def weighted_logs(weights, xs):
  return sum(weight * mp.log(x) for weight, x in zip(weights, xs) if weight)


def from_log(method, log):
  return log if method.startswith("log") else lambda *lane: mp.exp(log(*lane))


def dirichlet(method, source):
  size = source.choose(2, 3, 5, 8)
  x, alpha = proportions(source, size), source.parameter(5, (*source.shape(), size))
  log = lambda x, alpha: (weighted_logs(alpha - 1, x) + mp.loggamma(sum(alpha))
                          - sum(map(mp.loggamma, alpha)))
  return Call(jnp.vectorize(public(f"stats.dirichlet.{method}"), signature="(k),(k)->()"),
              [Operand(x, 1, verbatim=True), Operand(alpha, 1)], from_log(method, log),
              domain=lambda x, alpha: min(x) >= 0 and min(alpha) > 0, distribution=True)


def multinomial(method, source):
  p = proportions(source, source.choose(2, 3, 5, 8))
  x = np.floor(p * source.sizes((), 5) + source.rng.integers(0, 3, p.shape))
  log = lambda x, p: (weighted_logs(x, p) + mp.loggamma(sum(x) + 1)
                      - sum(map(mp.loggamma, x + 1)))
  one = lambda x, p: public(f"stats.multinomial.{method}")(x, x.sum(), p)
  return Call(jnp.vectorize(one, signature="(k),(k)->()"),
              [Operand(x, 1, True, np.int32), Operand(p, 1, verbatim=True)], from_log(method, log),
              domain=lambda x, p: min(p) >= 0 and max(p) <= 1, distribution=True)


SUBJECTS = {
    **{f"stats.{name}.{method}": functools.partial(univariate, name, method)
       for name, family in FAMILIES.items() for method in family.methods.split()},
    **{f"stats.dirichlet.{m}": functools.partial(dirichlet, m) for m in DENSITY.split()},
    **{f"stats.multinomial.{m}": functools.partial(multinomial, m) for m in MASS.split()},
}
