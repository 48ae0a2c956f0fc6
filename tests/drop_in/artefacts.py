"""Exported programs and pickles, which one JAX writes and the other reads."""

import dataclasses
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import P, export, lax
from jax.experimental import checkify

from helpers import mesh

X = np.array([.25, .5, 0, .75], np.float32)
INSIDE = np.array([.25, .5, .125, .75], np.float32)


@dataclasses.dataclass
class Export:
  f: Callable
  value: Any
  slope: Any = None  # Of the sum of the values. Given one, the export holds a VJP.
  x: Any = dataclasses.field(default_factory=X.copy)
  shape: str = "4"
  sharded: bool = False
  needs_fork: bool = False

  @property
  def expected(self):
    return [self.value] if self.slope is None else [self.value, self.slope]

  def write(self):
    x = jax.ShapeDtypeStruct(export.symbolic_shape(self.shape), self.x.dtype)
    exported = export.export(jax.jit(self.f), platforms=["cpu"])(x)
    return exported.serialize(vjp_order=int(self.slope is not None))

  def read(self, blob):
    call, devices = export.deserialize(blob).call, jax.devices("cpu")[:2 if self.sharded else 1]
    x = jax.device_put(self.x, jax.NamedSharding(jax.sharding.Mesh(devices, "i"), P()))
    slope = lambda x: [] if self.slope is None else [jax.grad(lambda x: call(x).sum())(x)]
    return jax.jit(lambda x: [call(x), *slope(x)])(x)


@dataclasses.dataclass
class Pickle:
  make: Callable
  use: Callable
  expected: Any
  dumps: Callable = pickle.dumps
  needs_fork = False

  def write(self):
    return self.dumps(self.make())

  def read(self, blob):
    return self.use(pickle.loads(blob))


def on_devices(f):
  return lambda x: jax.shard_map(f, mesh=mesh(i=2), in_specs=P("i"), out_specs=P("i"))(x)


def on_two_devices(f):
  with jax.set_mesh(mesh(i=2)):
    return f(X)


def fails(f, checks):
  """Whether a check fails in the first element of `x`, in the second, and so on."""
  def has_failed(x):
    error, _ = checkify.checkify(f, getattr(checkify, checks))(x)
    return jnp.any(jnp.array([flag for flag in jax.tree.leaves(error) if flag.dtype == bool]))
  return jax.vmap(has_failed)


def newton(x):
  return lax.while_loop(lambda y: y > x, lambda y: y / 2 + 0 * jnp.log(y - .3), 1.)


def masked_root(x):
  with jax.strong_zeros(True):
    return jnp.where(x > .3, jnp.sqrt(x - .3), 0)


def running_sum(x):
  return lax.scan(lambda total, x: (total + x, total + x), 0., x)[1]


def thrown():
  error, _ = checkify.checkify(lambda x: checkify.check(x > 0, "got {}", x))(jnp.array(-1))
  try:
    error.throw()
  except checkify.JaxRuntimeError as exception:
    return exception


def describe(array):
  return [np.asarray(array, np.float32), str(array.dtype), array.weak_type]


ROOT = np.sqrt(np.maximum(X - .3, 0))
GAMMA = scipy.stats.gamma(2)
ABSTRACT = jax.sharding.AbstractMesh((2,), ("i",), (jax.sharding.AxisType.Auto,))

ARTEFACTS = {
    "export of any length": Export(jnp.tanh, np.tanh(X), np.cosh(X) ** -2, shape="n"),
    "export of log_softmax": Export(jax.nn.log_softmax, scipy.special.log_softmax(X),
                                    1 - 4 * scipy.special.softmax(X), shape="n"),
    "export of checkify": Export(fails(lambda x: 1 / x, "all_checks"), X == 0),
    "export of shard_map": Export(on_devices(lambda x: x * lax.psum(x.sum(), "i")), X * X.sum(),
                                  np.full(4, 2 * X.sum()), sharded=True),
    "export of a promoted scan": Export(on_devices(running_sum), X.reshape(2, 2).cumsum(1).ravel(),
                                        np.array([2, 1, 2, 1]), sharded=True, needs_fork=True),
    "export of a checked, batched loop": Export(fails(newton, "nan_checks"), INSIDE < .25,
                                                x=INSIDE, needs_fork=True),
    "export of strict checks": Export(fails(lambda x: jnp.exp(150 * x), "strict_checks"), X > .6,
                                      needs_fork=True),
    "export of strong zeros": Export(masked_root, ROOT, (X > .3) / (2 * ROOT + (X <= .3)),
                                     needs_fork=True),
    "export of a new quantile": Export(
        lambda q: jax.scipy.stats.gamma.ppf(q, 2.), GAMMA.ppf(INSIDE),
        1 / GAMMA.pdf(GAMMA.ppf(INSIDE)), x=INSIDE, needs_fork=True),

    "array": Pickle(lambda: jnp.asarray(X), describe, [X, "float32", False]),
    "bfloat16 array": Pickle(lambda: jnp.asarray(X, "bfloat16"), describe, [X, "bfloat16", False]),
    "weak scalar": Pickle(lambda: jnp.asarray(2.), describe, [2, "float32", True]),
    "sharded array": Pickle(lambda: jax.device_put(X, jax.NamedSharding(mesh(i=2), P("i"))),
                            describe, [X, "float32", False]),
    "key": Pickle(lambda: jax.random.key(7), jax.random.key_data, np.array([0, 7])),
    "sharding": Pickle(lambda: jax.NamedSharding(ABSTRACT, P("i")),
                       lambda sharding: sharding.shard_shape((6, 3)), (3, 3)),
    "exception of checkify": Pickle(
        thrown, lambda error: [isinstance(error, checkify.JaxRuntimeError), str(error)[:6]],
        [True, "got -1"]),
    "wrapped function": Pickle(lambda: jnp.take, lambda take: take(X, 1), X[1]),
    "rewritten function": Pickle(lambda: jax.scipy.stats.norm.cdf, lambda cdf: cdf(X),
                                 scipy.stats.norm.cdf(X)),
    "jitted function": Pickle(lambda: jax.jit(jax.grad(lambda x: jax.nn.log_softmax(x)[0])),
                              lambda f: f(X), np.eye(4)[0] - scipy.special.softmax(X),
                              cloudpickle.dumps),
    "jitted function of JAX's": Pickle(lambda: jax.nn.log_softmax, lambda f: f(X),
                                       scipy.special.log_softmax(X), cloudpickle.dumps),
    "jitted cdf": Pickle(lambda: jax.scipy.stats.truncnorm.cdf, lambda cdf: cdf(X, .125, 2.),
                         scipy.stats.truncnorm.cdf(X, .125, 2), cloudpickle.dumps),
    "jitted entropy": Pickle(lambda: jax.scipy.stats.poisson.entropy, lambda f: f(200 * X + 2),
                             scipy.stats.poisson.entropy(np.float64(200 * X + 2)),
                             cloudpickle.dumps),
    "checked function": Pickle(
        lambda: checkify.checkify(lambda x: jnp.log(x), checkify.nan_checks),
        lambda f: [f(x)[0].get() is not None for x in (1., -1.)], [False, True],
        cloudpickle.dumps),
    "mapped function": Pickle(
        lambda: jax.shard_map(lambda x: x[::-1], in_specs=P("i"), out_specs=P("i")),
        on_two_devices, np.flip(X.reshape(2, 2), 1).ravel(), cloudpickle.dumps),
    "foreign function": Pickle(
        lambda: jax.ffi.ffi_call("f", jax.ShapeDtypeStruct((3,), np.float32)),
        lambda f: jax.eval_shape(f, X).shape, (3,), cloudpickle.dumps),
}


def write_all():
  return {name: artefact.write() for name, artefact in ARTEFACTS.items()
          if hasattr(jax, "__fork_version__") or not artefact.needs_fork}


def read_all(blobs):
  return {name: jax.device_get(ARTEFACTS[name].read(blob)) for name, blob in blobs.items()}
