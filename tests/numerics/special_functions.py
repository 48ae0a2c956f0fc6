"""The special functions of the table, and those of `jax.nn` and `jax.numpy`."""

import itertools
import math

import jax.numpy as jnp
import mpmath as mp
import numpy as np
import scipy.special as sp
import scipy.stats

from numerics.distributions import beta_lower, gamma_lower, gamma_upper, log_beta
from numerics.row import Row

inf, nan = math.inf, math.nan


def grid(*axes):
  return list(itertools.product(*axes))


def each(*values):
  return grid(values)


def special(name, exact, ordinary, edges=(), tails=(), reference=None, **options):
  reference = reference or getattr(sp, name.partition("[")[0])
  return Row(f"special.{name}", reference, exact, ordinary, edges, tails, **options)


def output(name, i, exact, ordinary, edges, tails):
  return special(f"{name}[{i}]", exact, ordinary, edges, tails,
                 lambda x: getattr(sp, name)(x)[i], adapt=lambda f: lambda x: f(x)[i])


def pairwise(f, xp, pick=lambda y: y):
  return lambda x, y: pick(f(xp.stack([x, y]), axis=0))


def weighted(f, xp):
  return lambda x, y, b: f(xp.stack([x, y]), axis=0, b=xp.stack([b, xp.ones_like(b)]))


def log_of(p, rest):
  return lambda *a: mp.log(p(*a)) if p(*a) < .5 else mp.log1p(-rest(*a))


def logged(f):
  return lambda *args: np.log(f(*args))


def softplus(x):
  return mp.log1p(mp.exp(x))


def logaddexp(x, y):
  return max(x, y) + softplus(-abs(x - y))


def solved(f, start):
  return lambda *a: mp.findroot(lambda x: f(*a[:-1], x) - a[-1], mp.mpf(start(*map(float, a))),
                                solver="newton", tol=mp.eps, verify=False, maxsteps=4)


def box_cox(log_x, power):
  return log_x * mp.hyp1f1(1, 2, power * log_x)


def hurwitz(s, q):
  """mpmath's own drops the negative terms."""
  count = int(mp.ceil(-q))
  return mp.fsum((q + k) ** -s for k in range(count)) + mp.zeta(s, q + count)


def poisson_entropy(mu):
  logs = (k * mp.log(mu) - mu - mp.loggamma(k + 1) for k in range(int(2 * mu) + 90))
  return -sum(mp.exp(log) * log for log in logs)


ODD = (-inf, inf, nan)
GAMMA = dict(
    ordinary=[(.75, .5), (3, 5), (21.5, 17)],
    edges=grid((0, .5, 1, 2, inf, -1, nan), (0, .25, 4, inf, -1, nan)),
    tails=[(9, 1e-15), (2.5, 70), (3, 4e4), (1e-8, .5), (1e6, 1_003_000), (400, 20)], slow=True)
BETA = dict(
    ordinary=[(.75, 3, .25), (14, 11.5, .625), (.0625, .5, .5)],
    edges=grid((0, 1, 2.5, inf, -1), (0, 1, .5, inf, nan), (0, .5, 1, 2, nan)),
    tails=[(9, 2, 1e-15), (900, 2, .25), (1e5, 1e5, .49609375), (3, 1e9, 2e-9)], slow=True)
PAIRS = dict(ordinary=[(.5, -1.25), (2, 2)], edges=grid((0, *ODD), (1, *ODD)),
             tails=[(0, -70), (-45, 0), (900, -900)])
FAR_APART = [(-900, 900), (-45, 1)]  # logsumexp and log_softmax are stock's, and round near 0.

ROWS = [
    special("gammainc", gamma_lower, **GAMMA),
    special("gammaincc", gamma_upper, **GAMMA),
    special("log_gammainc", log_of(gamma_lower, gamma_upper), reference=logged(sp.gammainc),
            **GAMMA),
    special("log_gammaincc", log_of(gamma_upper, gamma_lower), reference=logged(sp.gammaincc),
            **GAMMA),
    special("betainc", beta_lower, **BETA),
    special("log_betainc", log_of(beta_lower, lambda a, b, x: beta_lower(b, a, 1 - x)),
            reference=logged(sp.betainc), **BETA),
    special("betaincinv", solved(beta_lower, sp.betaincinv), [(.75, 3, .25), (14, 11.5, .875)],
            grid((1, 2.5, -1, nan), (.5, 1, 0), (0, .5, 1, 2, nan)),
            [(9, 2, 1e-25), (.5, 3, 1e-12), (1e4, 2e4, 1e-9)], slow=True),
    special("gammaincinv", solved(gamma_lower, sp.gammaincinv), [(.75, .25), (3, .875)],
            grid((1, 2.5, -1, nan), (0, .5, 1, 2, nan)), [(9, 1e-25)], slow=True),
    special("gammasgn", lambda x: mp.sign(mp.gamma(x)), each(-1.5, 2.5), each(0, -1, *ODD)),
    special("beta", mp.beta, [(.75, 3), (-1.5, 2.25), (-2.25, .25)],
            [(inf, 2), (nan, 1), *grid((0, -1, -3, 2, -1.5), (0, 1, 3, -2, .5))], [(1e6, 2.5)]),
    special("zeta", mp.zeta, [(2.5, .75), (3, 40)], grid((2, 3, 2.5, 1, 30, 4e5), (1, 2))),
    # Below 0 it is real only for a whole exponent, and so has no slope in that.
    special("zeta[negative]", hurwitz, [(2, -5.75), (3, -100.25)],
            grid((2, 3, 2.5, 1), (-100.25, -5.75, -3)), fixed=(0,)),
    special("i0e", lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), each(.75, -31, 40), each(0, *ODD)),
    special("i1e", lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), each(.75, -31, 40), each(0, *ODD)),
    special("betaln", log_beta, [(.75, 3), (14, 11.5)], [(inf, 2), (0, 1), (nan, 1)], [(1e9, 3)],
            slow=True),
    special("polygamma", lambda n, x: mp.psi(int(n), x), [(1, .75), (2, 3), (1, -100.25)],
            grid((1, 2, 3), (0, -2, inf, nan)), fixed=(0,),
            adapt=lambda f: lambda n, x: f(n.astype(np.int32), x)),
    special("digamma", mp.digamma, each(.75, -2.5, -100.25), each(-1, inf, nan), each(1e-20, 1e20)),
    special("dawsn", lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x),
            each(-.75, 8, 13), each(0, *ODD), each(1e-20, 1e4)),
    special("comb", mp.binomial, [(7.5, 2.25), (20, 9)], grid((0, 5, -1), (0, 5, 9, -1)),
            [(10**6, 3), (2 ** 30, 2), (90, 45)], slow=True),
    special("poch", mp.rf, [(.75, 2.5), (-2.5, .75), (200, 2.5), (-200.25, 1.5), (-2, 3.5)],
            grid((-3, 0, 1.5, nan), (-2, 0, 1, 4, -1.5)),
            [(1e7, .5), (3e3, -2.25), (1e15, 2)], undefined=[(0, nan), (1.5, nan)]),
    special("entr", lambda x: -x * mp.log(x), each(.25, 3), each(0, -1, *ODD), flat=each(-2)),
    special("kl_div", lambda p, q: p * mp.log(p / q) - p + q, [(.75, 3), (2.875, 2.75), (2, 2)],
            grid((0, 2, -1, nan), (0, 3, -1, nan)), [(1, 1.046875), (1e20, 1.0001e20)]),
    special("boxcox", lambda x, k: box_cox(mp.log(x), k), [(2.5, 0), (.25, -1.5), (1, 2)],
            grid((0, inf, -1, nan), (-2, 0, .5, nan)), [(3, 1e-15)]),
    special("boxcox1p", lambda x, k: box_cox(mp.log1p(x), k), [(2.5, 0), (-.25, 1.5)],
            grid((-1, inf, -2, nan), (-2, 0, .5, nan)), [(3, 1e-15), (1e-20, 2)]),
    special("spence", lambda x: mp.re(mp.polylog(2, 1 - x)), each(.25, .75, 1, 1.75, 9),
            each(0, -1, nan), each(1e-20, 2e38)),
    special("owens_t", lambda h, a: mp.quad(
        lambda t: mp.exp(-h * h * (1 + t * t) / 2) / (1 + t * t), [0, a]) / (2 * mp.pi),
        [(.5, .75), (-1.25, 3)], grid((0, inf, nan), (0, 1, inf, nan))),
    output("sici", 0, mp.si, each(-2.5, 9), each(0, *ODD), each(1e-20, 1e5, 1e20)),
    output("sici", 1, mp.ci, each(.25, 9), each(0, inf, nan), each(1e-20)),
    output("fresnel", 0, mp.fresnels, each(.125, -2.5), each(0, *ODD), each(1e-9, 2 ** 14, 1e20)),
    output("fresnel", 1, mp.fresnelc, each(.125, -2.5), each(0, *ODD), each(1e-20, 2 ** 14 + .5)),
    special("hyp1f1", mp.hyp1f1, [(0, 1, 2), (1.5, 2.5, 40), (2, 2, .5), (.5, 3, -9)],
            [(1, 2, nan), (nan, 2, 0), (1, 0, 1), (-2, 3, 5), (-1, -2, 3)],
            [(1.5, 2.5, 70), (40, 2, 150), (3, 900, 800), (1.5, 4, -500), (1e-20, 1, 100)]),
    special("hyp2f1", mp.hyp2f1, [(0, 1, 2, .5), (2.25, 1.5, .75, .96875), (1, 1, 2, .875)],
            [(1, 1, 2, nan), (1, 1, 2, 1), (1, 1, 0, .5), (-2, 1, 3, .5), (.5, 1, 3, 1)],
            [(.5, .5, 1, 1 - 2 ** -20), (2.5, 3, 1.25, 1 - 2 ** -12), (3, 2, 40, .999)], slow=True),
    special("logsumexp", logaddexp, reference=pairwise(sp.logsumexp, np),
            adapt=lambda f: pairwise(f, jnp), **PAIRS | dict(tails=FAR_APART)),
    special("logsumexp[b]", lambda x, y, b: mp.log(b * mp.exp(x) + mp.exp(y)),
            [(1.5, .25, 0), (-1, .5, -.5), (2, 2, 3)], [(900, 1, 0), (1, 0, -2), (1, 2, inf)],
            [(-70, 1, 3)], weighted(sp.logsumexp, np), adapt=lambda f: weighted(f, jnp)),
    Row("nn.log_softmax", pairwise(sp.log_softmax, np, lambda y: y[0]),
        lambda x, y: -softplus(y - x), PAIRS["ordinary"], [(-inf, 0), (0, -inf), (nan, 0)],
        FAR_APART, adapt=lambda f: pairwise(f, jnp, lambda y: y[0])),
    Row("nn.softplus", lambda x: np.logaddexp(0, x), softplus, each(0, -2.5), each(*ODD),
        each(-70, 900)),
    Row("jnp.logaddexp", np.logaddexp, logaddexp, **PAIRS),
    Row("jnp.logaddexp2", np.logaddexp2, lambda x, y: logaddexp(x * mp.ln2, y * mp.ln2) / mp.ln2,
        **PAIRS),
    Row("jnp.hypot", np.hypot, mp.hypot, [(3, -4), (0, 2)], grid((0, *ODD), (0, 1, *ODD)),
        [(1e30, 2e30), (1e-30, 2e-30)]),
    Row("jnp.power", np.power, mp.power, [(2.5, -1.5), (.25, 3)], [(inf, -2), (0, 2), (-2, .5)]),
    Row("stats.poisson.entropy", scipy.stats.poisson.entropy, poisson_entropy, each(.75, 40, 120),
        each(0, -1, nan), each(1e-12)),
]
