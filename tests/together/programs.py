"""Programs that need the fixes, each a function of a shared scalar w and one device's vector x.

A result is finite where x is between 0 and 1, and NaN where x is negative.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import scipy.stats
from jax import P, lax
from jax.scipy import special, stats


@dataclasses.dataclass(frozen=True)
class Program:
  name: str
  function: Callable
  reference: Callable  # NumPy or SciPy.
  calls_host: bool = False
  is_quantile: bool = False  # Where it is NaN its slopes are 0, so a mask needs no help.
  has_bfloat16: bool = True

  @property
  def makes_nan_in(self):
    """jax.scipy writes the NaN of an invalid argument as inf - inf."""
    return "pure_callback" if self.calls_host else "sub" if self.is_quantile else "sqrt"

  def values(self, w, x, devices):
    with np.errstate(invalid="ignore"):
      return np.concatenate([self.reference(np.float64(w), shard)
                             for shard in np.split(np.asarray(x, np.float64), devices)])

  def masked_slope(self, w, x, devices):
    """The slope in w of the sum of the results whose x is positive."""
    total = lambda w: self.values(w, x, devices)[np.asarray(x, np.float64) > 0].sum()
    return (total(float(w) + 1e-5) - total(float(w) - 1e-5)) / 2e-5

  def sharded(self, mesh):
    return jax.shard_map(self.function, mesh=mesh, in_specs=(P(), P("i")), out_specs=P("i"))

  def masked_loss(self, mesh):
    def loss(w, x):
      return lax.psum(jnp.where(x > 0, self.function(w, x), 0).sum(), "i")
    return jax.shard_map(loss, mesh=mesh, in_specs=(P(), P("i")), out_specs=P())


def in_lanes(f):
  return jax.vmap(f, (None, 0))


def host(function, *args, **option):
  def quietly(*args):
    with np.errstate(invalid="ignore"):
      return np.asarray(function(*map(np.asarray, args)), args[0].dtype)
  return jax.pure_callback(quietly, jax.ShapeDtypeStruct((), args[0].dtype), *args, **option)


@jax.custom_jvp
def root_on_host(w, x):
  return host(lambda w, x: np.sqrt(w * x), w, x, vectorized=True)


@root_on_host.defjvp
def root_on_host_jvp(primals, tangents):
  (w, x), (dw, dx), y = primals, tangents, root_on_host(*primals)
  return y, (dw * x + w * dx) / (2 * y)


def signature(w, x):
  dot_root = lambda a, b: np.sqrt((a * b).sum(-1))
  return w * host(dot_root, jnp.stack([x, x]), jnp.ones(2, x.dtype), signature="(k),(k)->()")


def branch_by_device(w, x):
  return lax.cond(jnp.any(x > .8), lambda: w * w * jnp.sqrt(x), lambda: jnp.sqrt(w * x))


def branch_by_lane(w, x):
  """Each branch would make a NaN in the other's lanes."""
  return lax.cond(x < .5, lambda: jnp.sqrt(w * x * (.5 - x)), lambda: w * jnp.sqrt(x - .5))


def scan_from_zeros(w, x):
  step = lambda total, k: (total + k * jnp.sqrt(w * x), None)
  return lax.scan(step, jnp.zeros(x.shape, x.dtype), jnp.arange(3, dtype=x.dtype))[0]


def newton(w, x):
  a = w * jnp.sqrt(x)

  def solve(f, y):
    goes_on = lambda y: abs(f(y)) > 4 * jnp.finfo(y.dtype).eps * y * y
    return lax.while_loop(goes_on, lambda y: y - f(y) / (2 * y), y)

  return lax.custom_root(lambda y: y * y - a, a, solve, lambda g, y: y / g(jnp.ones_like(y)))


def matmul(w, x):
  return (jnp.sqrt(x)[:, None] * jnp.ones((1, 2), x.dtype)) @ jnp.stack([w, w * w])


def triangular_solve(w, x):
  matrix = w * jnp.eye(2, dtype=x.dtype) + jnp.eye(2, k=-1, dtype=x.dtype)
  return lax.linalg.triangular_solve(matrix, jnp.stack([jnp.sqrt(x), jnp.zeros_like(x)]),
                                     left_side=True, lower=True)[1]


def det(w, x):
  return jnp.linalg.det(jnp.diag(jnp.stack([w, w, jnp.sqrt(x), jnp.ones_like(x)])))


def quantile(name, parameters):
  """A method of `jax.scipy.stats`, which is looked up late because stock lacks it."""
  def of(module):
    return lambda w, x: functools.reduce(getattr, name.split("."), module)(x, *parameters(w))
  return Program(name, of(stats), of(scipy.stats), is_quantile=True)


PROGRAMS = {program.name: program for program in [
    Program("vectorized", in_lanes(root_on_host), lambda w, x: np.sqrt(w * x), calls_host=True),
    Program("signature", in_lanes(signature), lambda w, x: w * np.sqrt(2 * x), calls_host=True),
    Program("branch_by_device", branch_by_device,
            lambda w, x: w * w * np.sqrt(x) if np.any(x > .8) else np.sqrt(w * x)),
    Program("branch_by_lane", in_lanes(branch_by_lane),
            lambda w, x: np.where(x < .5, np.sqrt(w * x * (.5 - x)), w * np.sqrt(x - .5))),
    Program("scan_from_zeros", scan_from_zeros, lambda w, x: 3 * np.sqrt(w * x)),
    Program("newton", in_lanes(newton), lambda w, x: np.sqrt(w * np.sqrt(x))),
    Program("matmul", matmul, lambda w, x: (w + w * w) * np.sqrt(x)),
    Program("triangular_solve", triangular_solve, lambda w, x: -np.sqrt(x) / w ** 2),
    Program("det", in_lanes(det), lambda w, x: w * w * np.sqrt(x), has_bfloat16=False),
    quantile("logistic.isf", lambda w: (1, w)),
    quantile("poisson.ppf", lambda w: (4 * w,)),
    quantile("gamma.isf", lambda w: (w,)),
    quantile("t.ppf", lambda w: (w,)),
    Program("betaincinv", lambda w, x: special.betaincinv(w, 2, x),
            lambda w, x: scipy.special.betaincinv(w, 2, x), is_quantile=True),
]}
