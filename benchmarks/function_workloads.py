"""The rewritten functions, on ordinary inputs that stock gets right.

Each is differentiated in its first argument, which may be a tuple.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import linalg, special, stats
from jax.scipy.spatial.transform import Rotation

POINTS = 20_000
Range = tuple[float, float]
REAL, POSITIVE, UNIT, SHAPE = (-4, 4), (.1, 8), (.02, .98), (.5, 6)


class Workload(NamedTuple):
  function: Callable[..., Any]
  arguments: Callable[[], list[Any]]


def uniform(bounds: Range, *shape: int) -> np.ndarray:
  return np.random.default_rng(abs(hash(bounds))).uniform(*bounds, shape or POINTS)


def integers(high: int, *shape: int) -> np.ndarray:
  return np.random.default_rng(high).integers(high, size=shape)


def in_all(f: Callable[..., Any], *ranges: Range, points: int = POINTS) -> Workload:
  return Workload(lambda args: f(*args), lambda: [tuple(uniform(r, points) for r in ranges)])


def in_last(f: Callable[..., Any], *ranges: Range, points: int = POINTS) -> Workload:
  return Workload(lambda x, rest: f(*rest, x),
                  lambda: [uniform(ranges[-1], points), [uniform(r, points) for r in ranges[:-1]]])


def matrices(*shape: int) -> Workload:
  """Scaled so that the determinant is near 1."""
  draw = lambda: [np.random.default_rng(0).normal(size=shape) * np.sqrt(np.e / shape[-1])]
  return Workload(jnp.linalg.det, draw)


def square_matrices(f: Callable[..., Any], *shape: int) -> Workload:
  """Positive definite, with a norm of about 10."""
  def draw() -> list[np.ndarray]:
    a = np.random.default_rng(0).normal(size=shape)
    return [a @ a.mT / shape[-1] + np.eye(shape[-1])]
  return Workload(jax.vmap(f), draw)


def kernel_matrix() -> list[np.ndarray]:
  t = np.linspace(0, 1, 200)
  return [np.exp(-50 * (t[:, None] - t) ** 2) + np.eye(200) / 1000]


def logits() -> list[np.ndarray]:
  return [uniform((-5, 5), 256, 1024)]


def attention_classifier(weights: list[jax.Array], x: jax.Array) -> jax.Array:
  """A causal attention layer, a gated layer and a cross-entropy."""
  q, k, v, gate, out = weights
  scores = (x @ q) @ (x @ k).mT / 8
  x += jax.nn.softmax(scores, where=jnp.tri(x.shape[1], dtype=bool)) @ (x @ v)
  return -jax.nn.log_softmax((jax.nn.silu(x @ gate) * x) @ out)[..., 0].mean()


TRAINING = {
    **{f"nn.{f.__name__}": Workload(f, logits) for f in (
        jax.nn.log_softmax, jax.nn.sigmoid, jax.nn.silu, jax.nn.softplus, jax.nn.log_sigmoid)},
    "nn.logsumexp": Workload(functools.partial(jax.nn.logsumexp, axis=-1), logits),
    "nn.logsumexp, weighted": Workload(lambda x, b: jax.nn.logsumexp(x, -1, b),
                                       lambda: [*logits(), uniform(UNIT, 256, 1024)]),
    **{f"nn.{f.__name__}, masked": Workload(
        lambda x, mask, f=f: jnp.maximum(f(x, where=mask), -9),
        lambda: [*logits(), uniform(UNIT, 256, 1024) > .3])
       for f in (jax.nn.softmax, jax.nn.log_softmax)},
    "model.attention": Workload(attention_classifier, lambda: [
        [uniform((-.1, .1), 64, n) for n in (64, 64, 64, 64, 1024)], uniform((-1, 1), 4, 128, 64)]),
}

LINALG: dict[str, Callable[..., Any]] = {
    "expm": linalg.expm,
    "svd": lambda a: jnp.linalg.svd(a)[0],
    "polar": lambda a: linalg.polar(a, method="svd")[0],
    "nuclear norm": lambda a: jnp.linalg.norm(a, "nuc"),
    "lstsq": lambda a: jnp.linalg.lstsq(a, jnp.ones(len(a)))[0],
    "definite solve": lambda a: linalg.solve(a, jnp.ones(len(a)), assume_a="pos"),
}

ARRAYS = {
    **{f"jnp.{f.__name__}": in_all(f, POSITIVE, REAL)
       for f in (jnp.logaddexp, jnp.hypot, jnp.power)},
    **{f"det {shape}": matrices(*shape) for shape in ((1000, 3, 3), (256, 16, 16), (200, 200))},
    "det of a kernel matrix": Workload(jnp.linalg.det, kernel_matrix),
    **{f"{name} {shape}": square_matrices(f, *shape) for name, f in LINALG.items()
       for shape in ((200, 3, 3), (1, 64, 64))},
    "segment_max": Workload(lambda x, ids: jax.ops.segment_max(x, ids, 100),
                            lambda: [uniform(REAL), integers(100, POINTS)]),
    "Rotation": Workload(lambda v: Rotation.from_rotvec(v).as_rotvec(),
                         lambda: [uniform((-1, 1), POINTS, 3)]),
}

SPECIAL = {
    **{name: in_all(getattr(special, name), POSITIVE)
       for name in ("digamma", "entr", "spence", "i0e", "i1e", "dawsn")},
    **{name: in_all(getattr(special, name), POSITIVE, SHAPE) for name in (
        "betaln", "beta", "xlogy", "xlog1py", "kl_div", "poch", "boxcox", "owens_t", "gammainc")},
    "expi": in_all(special.expi, POSITIVE, points=500),
    "sici": in_all(lambda x: sum(special.sici(x)), POSITIVE),
    "fresnel": in_all(lambda x: sum(special.fresnel(x)), POSITIVE),
    "wofz": in_all(lambda x: special.wofz(x + .5j).real, REAL),
    "loggamma": in_all(lambda x: special.loggamma(x + .5j).real, POSITIVE),
    "comb": in_all(special.comb, (10, 20), SHAPE),
    "polygamma": in_all(functools.partial(special.polygamma, 1), POSITIVE),
    "zeta": in_last(special.zeta, (1.5, 5), POSITIVE),
    "gammaincc": in_last(special.gammaincc, SHAPE, POSITIVE),
    "gammaincinv": in_last(special.gammaincinv, SHAPE, UNIT, points=2000),
    "betainc": in_last(special.betainc, SHAPE, POSITIVE, UNIT),
    "hyp1f1": in_last(special.hyp1f1, SHAPE, (1, 7), POSITIVE, points=2000),
    "hyp2f1": in_last(special.hyp2f1, SHAPE, (.5, 3), (1, 7), (0, .8), points=2000),
}

# The range of a distribution's points, and its parameters. density_benchmark has the densities.
PLACE = (0., 2.)
FAMILIES: dict[str, tuple[Range, tuple[float, ...]]] = {
    **dict.fromkeys(("norm", "cauchy", "laplace", "logistic", "gumbel_l", "gumbel_r"),
                    (REAL, PLACE)),
    "uniform": (UNIT, PLACE), "expon": (POSITIVE, PLACE), "pareto": ((1, 5), (2.5,)),
    "gamma": (POSITIVE, (2.5,)), "chi2": (POSITIVE, (3.,)), "beta": (UNIT, (2.5, 3.5)),
    "gennorm": (REAL, (1.5,)), "truncnorm": ((-1, 2), (-1., 2.)),
    "poisson": ((0, 10), (3.5,)), "bernoulli": ((0, 1), (.3,)),
}


def method(family: str, name: str) -> Workload:
  f, (points, parameters) = getattr(getattr(stats, family), name), FAMILIES[family]
  x = functools.partial(uniform, UNIT if name in ("ppf", "isf") else points)
  if family in ("poisson", "bernoulli"):  # They have a slope only in the parameter.
    return Workload(lambda p, k: f(k, p), lambda: [*parameters, x()])
  return Workload(f, lambda: [x(), *parameters])


WORKLOADS = {
    **TRAINING, **ARRAYS, **{f"special.{name}": workload for name, workload in SPECIAL.items()},
    **{f"stats.{family}.{name}": method(family, name) for family in FAMILIES
       for name in ("cdf", "sf", "logcdf", "logsf", "ppf", "isf")
       if hasattr(getattr(stats, family), name)},
}
