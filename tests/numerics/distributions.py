"""The univariate distributions of the table."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence

import mpmath as mp
import scipy.stats
from numerics.row import Row

inf, nan = math.inf, math.nan


def log_beta(a, b):
  return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_choose(n, k):
  return -mp.log1p(n) - log_beta(k + 1, n - k + 1)


def gamma_lower(a, x):
  if x > a + 1:
    return 1 - gamma_upper(a, x)
  return mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def gamma_upper(a, x):
  return mp.gammainc(a, x, regularized=True) if x > a + 1 else 1 - gamma_lower(a, x)


def beta_lower(a, b, x):
  if x * (a + b + 2) > a + 1:
    return 1 - beta_lower(b, a, 1 - x)
  series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6, maxprec=10**5)
  return mp.exp(a * mp.log(x) + b * mp.log1p(-x) - log_beta(a, b)) / a * series


def symmetric(outer):
  """The cdf, from the mass on one side beyond |z|."""
  return lambda z, *s: outer(abs(z), *s) if z < 0 else 1 - outer(z, *s)


def normal_mass(a, b):
  return mp.ncdf(b) - mp.ncdf(a) if a < 0 else mp.ncdf(-a) - mp.ncdf(-b)


def von_mises_outer(z, kappa):
  height = lambda t: mp.exp(kappa * (mp.cos(t) - mp.cos(z)))
  cuts = [z + (mp.pi - z) / 8 ** k for k in range(3, -1, -1)]
  return (mp.quad(height, [z, *cuts], method="gauss-legendre") * mp.exp(kappa * mp.cos(z))
          / (2 * mp.pi * mp.besseli(0, kappa)))


def wrapped_cauchy_cdf(z, c):
  return mp.acot((1 - c) / (1 + c) * mp.cot(z / 2)) / mp.pi % 1


def beta_binomial(k, n, a, b):
  return log_choose(n, k) + log_beta(k + a, n - k + b) - log_beta(a, b)


def beta_binomial_cdf(k, n, a, b):
  term = total = mp.exp(beta_binomial(0, n, a, b))
  for j in range(int(k)):
    term *= (n - j) * (j + a) / ((j + 1) * (n - j - 1 + b))
    total += term
  return total


@dataclasses.dataclass(frozen=True)
class Family:
  """A distribution at loc = 0 and scale = 1. Points are (z, *shapes)."""
  name: str
  log_density: Callable
  cdf: Callable
  sf: Callable | None  # None if it is symmetric.
  ordinary: Sequence[tuple]
  tails: Sequence[tuple]
  corners: Sequence[tuple] = ()  # Valid shapes at which something special happens.
  invalid: Sequence[tuple] = ()
  integers: Sequence[int] | None = None  # The integer shapes of a discrete distribution.
  bare: Sequence[str] = ()  # Methods that stock gave no loc and scale.
  slow: bool = False


FAMILIES = [
    Family("norm", lambda z: -z * z / 2 - mp.log(2 * mp.pi) / 2, mp.ncdf, None,
           [(-1.3,), (.4,)], [(-9,), (35,), (-4e3,), (1e19,)]),
    Family("cauchy", lambda z: -mp.log(mp.pi * (1 + z * z)), lambda z: mp.atan2(1, -z) / mp.pi,
           None, [(-1.3,), (4,)], [(-3e5,), (1e12,), (1e30,)]),
    Family("laplace", lambda z: -abs(z) - mp.ln2, symmetric(lambda z: mp.exp(-z) / 2), None,
           [(-1.3,), (.4,)], [(-40,), (70,), (5e3,)]),
    Family("logistic", lambda z: -2 * mp.log(2 * mp.cosh(z / 2)), lambda z: 1 / (1 + mp.exp(-z)),
           None, [(-1.3,), (0,)], [(-40,), (70,), (5e3,)]),
    Family("gumbel_r", lambda z: -z - mp.exp(-z), lambda z: mp.exp(-mp.exp(-z)),
           lambda z: -mp.expm1(-mp.exp(-z)), [(-1.3,), (2.9,)], [(-4,), (-30,), (40,), (900,)]),
    Family("gumbel_l", lambda z: z - mp.exp(z), lambda z: -mp.expm1(-mp.exp(z)),
           lambda z: mp.exp(-mp.exp(z)), [(1.3,), (-2.9,)], [(4,), (30,), (-40,), (-900,)]),
    Family("t", lambda z, n: -log_beta(n / 2, .5) - mp.log(n) / 2 - (n + 1) / 2 * mp.log1p(z * z / n),
           symmetric(lambda z, n: beta_lower(n / 2, mp.mpf(.5), n / (n + z * z)) / 2), None,
           [(-1.3, 3.5), (4, .75), (2 ** -14, 6)], [(-2e3, 7), (1e30, 2.5), (9, 400), (3, 1e9)],
           corners=[(1,), (inf,)], invalid=[(0,), (-2,)], slow=True),
    Family("gennorm", lambda z, b: -abs(z) ** b - mp.log(2 * mp.gamma(1 + 1 / b)),
           symmetric(lambda z, b: gamma_upper(1 / b, z ** b) / 2), None,
           [(-1.3, 2.5), (.4, .75)], [(-12, 1.5), (300, 2), (.25, 200)],
           corners=[(1,), (2,)], invalid=[(0,), (-1,)], bare=("logpdf", "pdf", "cdf"), slow=True),
    Family("expon", lambda z: -z, lambda z: -mp.expm1(-z), lambda z: mp.exp(-z),
           [(.4,), (3,)], [(1e-20,), (50,), (5e3,)]),
    Family("gamma", lambda z, a: (a - 1) * mp.log(z) - z - mp.loggamma(a),
           lambda z, a: gamma_lower(a, z), lambda z, a: gamma_upper(a, z),
           [(.4, .75), (5, 3), (17, 21.5)],
           [(1e-15, 9), (70, 2.5), (4e4, 3), (.5, 1e-8), (1_003_000, 1e6), (990_000, 1e6)],
           corners=[(1,), (2,), (3,)], invalid=[(0,), (-1,)], slow=True),
    Family("chi2", lambda z, n: (n / 2 - 1) * mp.log(z / 2) - z / 2 - mp.log(2 * mp.gamma(n / 2)),
           lambda z, n: gamma_lower(n / 2, z / 2), lambda z, n: gamma_upper(n / 2, z / 2),
           [(.4, 1), (9, 6.5)], [(1e-15, 9), (3e3, 4), (1_004_000, 1e6)],
           corners=[(2,), (4,), (6,)], invalid=[(0,), (-1,)], slow=True),
    Family("beta", lambda z, a, b: (a - 1) * mp.log(z) + (b - 1) * mp.log1p(-z) - log_beta(a, b),
           lambda z, a, b: beta_lower(a, b, z), lambda z, a, b: beta_lower(b, a, 1 - z),
           [(.25, .75, 3), (.625, 14, 11.5), (.5, .0625, .5)],
           [(1e-15, 9, 2), (.75, 2, 900), (.5, 1e-7, 3), (.50390625, 1e5, 1e5), (2e-9, 3, 1e9)],
           corners=[(1, 1), (2, 3), (3, 1)], invalid=[(0, 1), (1, -1)], slow=True),
    Family("pareto", lambda z, b: mp.log(b) - (b + 1) * mp.log(z), lambda z, b: 1 - z ** -b,
           lambda z, b: z ** -b, [(1.25, .75), (6, 2.5)], [(1e30, 3), (3, 1e-10)],
           corners=[(1,)], invalid=[(0,), (-1,)]),
    Family("uniform", lambda z: 0 * z, lambda z: z, lambda z: 1 - z, [(.25,), (.75,)], [(1e-20,)]),
    Family("truncnorm", lambda z, a, b: mp.log(mp.npdf(z) / normal_mass(a, b)),
           lambda z, a, b: normal_mass(a, z) / normal_mass(a, b),
           lambda z, a, b: normal_mass(z, b) / normal_mass(a, b),
           [(.25, -1, 2), (-1.5, -3, -.5), (1.0625, 1, 1.125), (.5, 0, 2)],
           [(300.0078125, 300, inf), (-52, -60, -50), (12, -1, inf), (1e-12, 0, 1)],
           corners=[(0, inf), (-inf, 1), (-inf, inf)], invalid=[(1, 1), (2, 0)], slow=True),
    Family("vonmises", lambda z, k: k * mp.cos(z) - mp.log(2 * mp.pi * mp.besseli(0, k)),
           symmetric(von_mises_outer), None, [(-1.25, 2.5), (.5, .0625), (.125, 30)],
           [(-2, 40), (3, 900), (2 ** -9, 1e6)], corners=[(0,)], invalid=[(-1,)],
           bare=("logpdf", "pdf"), slow=True),
    Family("wrapcauchy",
           lambda z, c: mp.log((1 - c * c) / (2 * mp.pi * (1 + c * c - 2 * c * mp.cos(z)))),
           wrapped_cauchy_cdf, lambda z, c: 1 - wrapped_cauchy_cdf(z, c),
           [(.5, .25), (4, .75)], [(1e-15, .5), (2 ** -18, 1 - 2 ** -20)],
           invalid=[(0,), (1,)], bare=("logpdf", "pdf")),
    Family("bernoulli", lambda k, p: mp.log(p) if k else mp.log1p(-p),
           lambda k, p: 1 - p, lambda k, p: p, [(0, .25), (0, .75)], [(0, 1e-20)],
           corners=[(0,), (1,)], invalid=[(-.5,), (2,)], integers=(), bare=("cdf", "ppf")),
    Family("binom", lambda k, n, p: log_choose(n, k) + k * mp.log(p) + (n - k) * mp.log1p(-p),
           lambda k, n, p: beta_lower(n - k, k + 1, 1 - p),
           lambda k, n, p: beta_lower(k + 1, n - k, p), [(2, 7, .25), (30, 40, .625)],
           [(0, 9, 1e-15), (900, 1000, .125), (251_000, 10**6, .25), (4, 2 ** 40, 2 ** -40)],
           corners=[(4, 0), (4, 1), (0, .5)], invalid=[(-1, .5), (4, 2)], integers=(), slow=True),
    Family("nbinom", lambda k, n, p: log_choose(k + n - 1, k) + n * mp.log(p) + k * mp.log1p(-p),
           lambda k, n, p: beta_lower(n, k + 1, p), lambda k, n, p: beta_lower(k + 1, n, 1 - p),
           [(0, .75, .25), (13, 11.5, .5)], [(900, 2.5, .5), (101_000, 1e5, .5), (2, 1e-8, .5)],
           corners=[(3, 1)], invalid=[(0, .5), (3, 0), (3, 2)], integers=(), slow=True),
    Family("geom", lambda k, p: mp.log(p) + (k - 1) * mp.log1p(-p),
           lambda k, p: 1 - (1 - p) ** k, lambda k, p: (1 - p) ** k,
           [(1, .25), (4, .625)], [(2, 1e-15), (5000, .5)],
           corners=[(1,)], invalid=[(0,), (2,)], integers=()),
    Family("poisson", lambda k, mu: k * mp.log(mu) - mu - mp.loggamma(k + 1),
           lambda k, mu: gamma_upper(k + 1, mu), lambda k, mu: gamma_lower(k + 1, mu),
           [(0, .75), (13, 9.5)], [(0, 1e-20), (300, 2), (2, 3e3), (1_002_000, 1e6)],
           corners=[(0,)], invalid=[(-1,)], integers=(), slow=True),
    Family("betabinom", beta_binomial, beta_binomial_cdf,
           lambda k, n, a, b: beta_binomial_cdf(n - k - 1, n, b, a),
           [(2, 7, .75, 2.5), (25, 30, 12, 14)],
           [(2, 400, 90, 3), (3000, 10**4, 2.5, 3), (3900, 8000, 5e3, 4e3), (600, 5000, 1e-4, .5)],
           corners=[(4, 1, 1), (0, 2, 3)], invalid=[(-1, 1, 1), (4, 0, 1)], integers=(1,), slow=True),
]


def _standard(family, method):
  """One method in mpmath, inside the support."""
  cdf, sf = family.cdf, family.sf or (lambda z, *s: family.cdf(-z, *s))
  log = lambda p, rest: lambda *a: mp.log(p(*a)) if p(*a) < .5 else mp.log1p(-rest(*a))

  def quantile(tail, sign):
    def solve(q, *shapes):
      z = mp.mpf(float(_scipy(family, method)(float(q), *map(float, shapes))))
      for _ in range(0 if family.integers is not None else 4):  # Newton's steps polish SciPy's.
        z -= sign * (tail(z, *shapes) - q) / mp.exp(family.log_density(z, *shapes))
      return z
    return functools.cache(solve)

  return {"logpdf": family.log_density, "pdf": lambda *a: mp.exp(family.log_density(*a)),
          "cdf": cdf, "sf": sf, "logcdf": log(cdf, sf), "logsf": log(sf, cdf),
          "ppf": quantile(cdf, 1), "isf": quantile(sf, -1)}[method.replace("pmf", "pdf")]


def _scipy(family, method):
  return getattr(getattr(scipy.stats, family.name), method)


def _row(family, method):
  discrete, inverse = family.integers is not None, method in ("ppf", "isf")
  n_place = 0 if method in family.bare else 1 if discrete else 2
  origin, moved = (0, 1)[:n_place], (3, 2)[:n_place]
  standard, shapes = _standard(family, method), family.ordinary[0][1:]

  def exact(x, *rest):
    loc, scale = (*rest[len(shapes):], *(0, 1)[n_place:])
    if inverse:
      return loc + scale * standard(x, *rest[:len(shapes)])
    y = standard((x - loc) / scale, *rest[:len(shapes)])
    return {"logpdf": y - mp.log(scale), "pdf": y / scale}.get(method, y)

  def placed(z, *shapes):
    loc, scale = (*moved, *(0, 1)[n_place:])
    return (z if inverse else loc + scale * z, *shapes, *moved)

  def ends(shapes):
    return [float(end) for end in getattr(scipy.stats, family.name).support(*shapes)]

  if inverse:
    ordinary = [placed(q, *point[1:]) for q, point in zip((.2, .9, .55), family.ordinary)]
    # At 0 and 1, a discrete quantile has a convention of its own.
    variates = lambda shapes: [-.5, .3, 1.5] + [0, 1] * (method not in family.bare)
    # SciPy's solver gives no start for Newton's method in the tails of von Mises.
    far = () if discrete or family.name == "vonmises" else (1e-4, 1e-9)
    tails, flat = [(q, *shapes, *origin) for q in far], []
  else:
    ordinary = [placed(*point) for point in family.ordinary]
    variates = lambda shapes: [z for end in ends(shapes) if end != 2 * math.pi
                               for z in (end - 1, end, end + .5) if math.isfinite(z)] + [-.75]
    tails = [(*point, *origin) for point in family.tails]
    flat = [placed(z, *shapes) for z in (ends(shapes)[0] - 2, ends(shapes)[1] + 2)
            if family.name != "vonmises" or method.endswith("pdf")]
  good = ordinary[0]
  corners = () if inverse and family.name == "geom" else family.corners  # SciPy's is off the support.
  edges = [placed(z, *s) for s in (shapes, *corners) for z in variates(s)]
  undefined = [placed(z, *s) for s in family.invalid for z in (-2, .5)]
  undefined += [(*good[:i], nan, *good[i + 1:]) for i in range(len(good))]
  undefined += [(*good[:-1], scale) for scale in (0, -1) if n_place == 2]
  fixed = [0, *family.integers, *[len(good) - 1] * n_place] if discrete else []
  return Row(f"stats.{family.name}.{method}", _scipy(family, method), exact, ordinary, edges, tails,
             flat, undefined, range(len(good)) if discrete and inverse else fixed, slow=family.slow)


ROWS = [_row(family, method) for family in FAMILIES for method in itertools.chain(
    ("logpdf", "pdf") if family.integers is None else ("logpmf", "pmf"),
    ("logcdf", "cdf", "logsf", "sf", "ppf", "isf"))]
