"""The elementwise functions of `jax.scipy.special`, `jax.nn` and `jax.numpy`."""

import math

import jax.numpy as jnp
import mpmath as mp
import numpy as np
import scipy.special as sp

from differential.call import SINCE_0_12_2, TABLE, Call, Operand, as_operands, parts, public
from numerics.distributions import gamma_upper
from numerics.special_functions import softplus, solved

inf = math.inf
SUBJECTS = {}


def finite(*lane):
  return all(map(mp.isfinite, lane))


def anywhere(*lane):
  return not any(map(mp.isnan, lane))


def subject(name, draw, domain=finite, exact=None, reference=None, function=None, **options):
  """Adds a subject. Its oracles are those of the numerics table, unless it names its own."""
  def call(source):
    row = None if exact else TABLE[name]
    return Call(function or (row.function if row else public(name)), as_operands(draw(source)),
                exact or row.exact, reference or (row and row.reference), domain, **options)

  SUBJECTS[name] = call


def reals(n, decades=inf):
  return lambda s: [s.real(decades) for _ in range(n)]


def mostly_positive(n, decades=inf):
  return lambda s: [s.mix(s.positive(decades), s.real(min(decades, 3), ()), .15) for _ in range(n)]


def nonnegative(*lane):
  return finite(*lane) and min(lane) >= 0


def small_integers(s, low, high):
  return Operand(np.asarray(s.rng.integers(low, high, s.shape()), float), 0, True, np.int32)


# The gamma family. Stock's loops take time in proportion to the shapes, which bounds those.

def gamma_points(s):
  a = s.parameter(6)
  return a, s.mix(s.positive(), abs(s.around(a, np.sqrt(abs(a)))), .4)


def beta_points(s):
  a, b = s.parameter(6), s.parameter(6)
  bulk = s.around(a / (a + b), np.sqrt(abs(a * b / (a + b) ** 3)))
  return a, b, s.mix(s.unit(), np.clip(bulk, 0, 1), .4)


for name in ("special.gammainc", "special.gammaincc"):
  subject(name, gamma_points, lambda a, x: finite(a, x) and a > 0 and x >= 0)
subject("special.betainc", beta_points,
        lambda a, b, x: finite(a, b) and a > 0 and b > 0 and 0 <= x <= 1)

quantile_points = lambda s: (s.parameter(3), s.unit())
quantile_domain = lambda a, y: finite(a) and a > 0 and 0 < y < 1
subject("special.gammaincinv", quantile_points, quantile_domain)
subject("special.gammainccinv", quantile_points, quantile_domain,
        solved(gamma_upper, sp.gammainccinv), sp.gammainccinv)
if SINCE_0_12_2:
  subject("special.betaincinv", lambda s: (s.parameter(3), *quantile_points(s)),
          lambda a, b, y: finite(b) and b > 0 and quantile_domain(a, y))

subject("special.gammasgn", reals(1))
subject("special.gamma", reals(1, 3), exact=mp.gamma, reference=sp.gamma)
subject("special.digamma", reals(1))
subject("special.polygamma", lambda s: (small_integers(s, 0, 5), s.mix(s.positive(), s.real(3))))
subject("special.zeta", lambda s: (s.rounded(1 + s.positive(8)), *mostly_positive(1)(s)),
        lambda x, q: finite(x, q) and x > 1 and (q > 0 or (mp.isint(x) and not mp.isint(q))))
subject("special.beta", mostly_positive(2))
subject("special.betaln", mostly_positive(2), exact=lambda a, b: mp.log(abs(mp.beta(a, b))),
        reference=sp.betaln)
subject("special.poch", mostly_positive(2))
subject("special.comb", lambda s: (s.mix(s.count(), s.positive(7), .2), s.count(3)),
        lambda n, k: finite(n, k) and 0 <= k <= n)

# Entropies and transforms.

subject("special.xlogy", lambda s: (s.real(), s.positive()), lambda x, y: finite(x, y) and y >= 0,
        lambda x, y: x * mp.log(y) if x else x, sp.xlogy)
subject("special.xlog1py", lambda s: (s.real(), s.mix(s.positive(), -s.unit())),
        lambda x, y: finite(x, y) and y >= -1, lambda x, y: x * mp.log1p(y) if x else x, sp.xlog1py)
subject("special.entr", lambda s: [s.positive()], nonnegative)


def close_pairs(s):
  p = s.positive()
  return p, s.mix(s.positive(), s.around(p, p / 100), .3)


subject("special.kl_div", close_pairs, nonnegative)
subject("special.rel_entr", close_pairs, nonnegative, lambda p, q: p * mp.log(p / q), sp.rel_entr)
subject("special.boxcox", lambda s: (s.positive(), s.real(4)), lambda x, k: finite(x, k) and x > 0)
subject("special.boxcox1p", lambda s: (s.mix(s.positive(), -s.unit()), s.real(4)),
        lambda x, k: finite(x, k) and x > -1)

# Integrals and series.

for name in ("dawsn", "i0e", "i1e", "sici[0]", "fresnel[0]", "fresnel[1]"):
  subject(f"special.{name}", reals(1))
for name in ("spence", "sici[1]"):
  subject(f"special.{name}", lambda s: [s.positive()], nonnegative)
subject("special.erfcx", reals(1, 3), exact=lambda x: mp.exp(x * x) * mp.erfc(x),
        reference=sp.erfcx)
subject("special.i0", reals(1, 2), exact=lambda x: mp.besseli(0, x), reference=sp.i0)
subject("special.i1", reals(1, 2), exact=lambda x: mp.besseli(1, x), reference=sp.i1)
subject("special.expi", lambda s: [s.mix(s.real(3), s.around(70., 10), .2)],
        exact=mp.ei, reference=sp.expi)


def owens_t(h, a):
  """The factor in front keeps the integral near 1, and the cuts follow the integrand's decay."""
  width = 1 / max(1, abs(h))
  cuts = [cut * width for cut in (0, 1, 4, 16, 256) if cut * width < abs(a)]
  integral = mp.quad(lambda t: mp.exp(-(h * t) ** 2 / 2) / (1 + t * t), [*cuts, abs(a)])
  return mp.sign(a) * mp.exp(-h * h / 2) * integral / (2 * mp.pi)


subject("special.owens_t", reals(2, 3), exact=owens_t, reference=sp.owens_t)
subject("special.hyp1f1", lambda s: (*mostly_positive(1, 2)(s), s.parameter(2), s.real(2.5)),
        lambda a, b, x: finite(a, b, x) and not (b <= 0 and mp.isint(b)))  # Not a pole.
subject("special.hyp2f1",
        lambda s: (*mostly_positive(2, 2)(s), s.parameter(2), s.mix(s.unit(), -s.unit(), .2)),
        lambda a, b, c, x: finite(a, b, c) and -1 <= x <= 1)

# Complex functions.


def complex_subject(name, draw, exact):
  split = lambda z: [z.real, z.imag]
  subject(f"special.{name}[complex]", draw, result_core=(2,), normwise=True,
          exact=lambda x, y: split(exact(mp.mpc(x, y))),
          reference=lambda x, y: split(getattr(sp, name)(complex(x, y))),
          function=lambda x, y: parts(public(f"special.{name}")(x + 1j * y)))


finite_real = lambda s, decades: s.real(decades, edges=(0, 1, -1, 2.5, -3))
complex_subject("wofz", lambda s: (finite_real(s, 8), s.mix(s.positive(8, edges=[0]), -s.unit())),
                lambda z: mp.exp(-z * z) * mp.erfc(-1j * z))
complex_subject("loggamma", lambda s: (finite_real(s, 3), s.real(6, edges=[1, -2])), mp.loggamma)


def spherical_harmonic(n, m, theta, phi):
  n, m, order = int(n), int(m), abs(int(m))
  norm = mp.sqrt((2 * n + 1) * mp.factorial(n - order) / (4 * mp.pi * mp.factorial(n + order)))
  # The derivative of this order of the Legendre polynomial, term by term.
  legendre = sum((-1) ** k * math.comb(n, k) * math.comb(2 * n - 2 * k, n)
                 * math.perm(n - 2 * k, order) * mp.cos(theta) ** (n - 2 * k - order)
                 for k in range((n - order) // 2 + 1)) / 2 ** n
  y = norm * legendre * mp.sin(theta) ** order * mp.expj(m * phi) * (-1) ** max(m, 0)
  return [y.real, y.imag]


def harmonic_points(s):
  n = s.rng.integers(0, 7, s.batch)
  degrees = [Operand(np.asarray(k, float), 0, True, np.int32)
             for k in (n, s.rng.integers(-n, n + 1))]
  return *degrees, s.rounded(3.14 * s.unit(s.batch, edges=[0])), finite_real(s, 1)


def flat_harmonics(*operands):
  """Stock takes only vectors of one length."""
  operands = jnp.broadcast_arrays(*operands)
  y = public("special.sph_harm_y")(*map(jnp.ravel, operands), n_max=6)
  return parts(y.reshape(operands[0].shape))


subject("special.sph_harm_y", harmonic_points, lambda n, m, theta, phi: theta >= 0,
        spherical_harmonic, function=flat_harmonics, result_core=(2,), normwise=True)

# Activations and arithmetic.

sigmoid = lambda x: 1 / (1 + mp.exp(-x))
for name in ("nn.sigmoid", "special.expit"):
  subject(name, reals(1, 4), anywhere, sigmoid)
subject("nn.silu", reals(1, 4), exact=lambda x: x * sigmoid(x))
subject("nn.softplus", reals(1, 4), anywhere)
subject("nn.log_sigmoid", reals(1, 4), anywhere, lambda x: -softplus(-x))
subject("jnp.logaddexp", reals(2, 6), anywhere)
subject("jnp.logaddexp2", reals(2, 6), anywhere)
subject("jnp.hypot", reals(2))
subject("jnp.power", lambda s: (s.positive(), s.real(2)), lambda x, y: finite(x, y) and x >= 0)
subject("jnp.ldexp", lambda s: (s.real(), small_integers(s, -20, 20)),
        exact=lambda x, n: mp.ldexp(x, int(n)))
subject("jnp.remainder", reals(2, 3), exact=lambda x, y: x % y, reference=np.remainder)
subject("jnp.fmod", reals(2, 3), exact=lambda x, y: mp.sign(x) * (abs(x) % abs(y)),
        reference=np.fmod)
subject("stats.poisson.entropy", lambda s: [s.positive(2.5, edges=(0, 1, 10, 100, -1))],
        lambda mu: mu > 0, distribution=True)
