"""The functions of a vector or a matrix: softmax and its kin, det, scatters and rotations."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
from jax.scipy.spatial.transform import Rotation

from differential.call import Call, Operand, parts, public

inf = math.inf

# Exponential sums.


def logits(s):
  shape = (*s.batch, s.choose(1, 2, 3, 7, 8, 10, 16, 17, 31, 33, 64, 100))
  x = s.rng.normal(size=shape) * s.choose(1, 3, 3, 10)
  if s.regime in ("wide", "mixed"):
    x = x * s.sizes((), 3) + s.real(4, (*s.batch, 1))
  return Operand(s.with_edges(x, 0, 1, 1, s.choose(0, -inf)), 1)


def mask(s, size):
  keep = s.rng.random((*s.shape(), size)) < s.choose(.2, .8)
  return Operand(keep.astype(float), 1, True, bool)


def exact_logsumexp(x, weights):
  terms = [weight * mp.exp(value) for value, weight in zip(x, weights) if weight]
  return mp.log(abs(mp.fsum(terms)))


def along(axis, *operands):
  """The operands with their core axis, which is the last, moved to `axis`."""
  if axis == -1:
    return operands
  return [jnp.moveaxis(x, -1, axis) for x in jnp.broadcast_arrays(*operands)]


def softmax(name, s):
  x = logits(s)
  size, axis = x.values.shape[-1], s.choose(-1, -1, -1, 0)
  masks = [mask(s, size)] if name.startswith("nn") and s.chance(.3) else []

  def function(*operands):
    x, *masks = along(axis, *operands)
    return jnp.moveaxis(public(name)(x, axis=axis, **dict(zip(["where"], masks))), axis, -1)

  def exact(x, keep=(1,) * size):
    total = exact_logsumexp(x, keep)
    logs = [value - total if kept else mp.ninf for value, kept in zip(x, keep)]
    return logs if "log" in name else list(map(mp.exp, logs))

  return Call(function, [x, *masks], exact, result_core=(size,),
              note=f"axis={axis}" + ", where" * len(masks))


def softmax_with_other_rule(s):
  """A flag chooses between two implementations."""
  call = softmax("nn.softmax", s)

  def function(*operands):
    with jax.softmax_custom_jvp(not jax.config.jax_softmax_custom_jvp):
      return call.function(*operands)

  return dataclasses.replace(call, function=function)


def logsumexp(s):
  x = logits(s)
  size, axis, keepdims = x.values.shape[-1], s.choose(-1, -1, 0), s.chance(.3)
  options, signed = {}, s.chance(.2)
  if signed or s.chance(.5):
    draw = s.real if signed else s.positive
    options["b"] = Operand(s.mix(draw(6, (*s.shape(), size), edges=(0, 1)), 0, .1), 1)
  if s.chance(.3):
    options["where"] = mask(s, size)

  def function(*operands):
    x, *rest = along(axis, *operands)
    y = public("special.logsumexp")(x, axis, keepdims=keepdims, return_sign=signed,
                                    **dict(zip(options, rest)))
    y = y[0] if signed else y
    return y.squeeze(axis) if keepdims else y

  exact = lambda x, *rest: exact_logsumexp(x, math.prod(rest, start=np.ones(size, int)))
  return Call(function, [x, *options.values()], exact,
              note=", ".join([f"{axis=}, {keepdims=}, return_sign={signed}", *options]))


# Determinants. Each kind of matrix is drawn for one lane.


def general(s, n):
  return s.rng.normal(size=(n, n))


def kernel(s, n):
  """A Gaussian process's covariance. Some points are measured again, so it needs its jitter."""
  distinct = s.rng.uniform(size=max(1, n - s.choose(0, 1, 2, 2, 3)))
  t = np.concatenate([distinct, np.repeat(distinct[-1], n - len(distinct))])
  t = s.choose(t, t, np.sort(t), s.rng.permutation(t))
  jitter = s.eps ** s.rng.uniform(.35, .7)
  return np.exp(-((t[:, None] - t) / s.choose(.03, .1, .3)) ** 2) + jitter * np.eye(n)


def graded(s, n):
  left, right = (np.linalg.qr(general(s, n))[0] for _ in range(2))
  return left * np.geomspace(1, s.eps ** s.rng.uniform(.1, .7), n) @ right


def rank_deficient(s, n):
  """Small integers, so that rounding does not restore the rank."""
  rank = max(0, n - s.choose(1, 1, 2, 3))
  return s.rng.integers(-2, 3, (n, rank)) @ s.rng.integers(-2, 3, (rank, n))


def near_rank_one(s, n):
  return np.outer(*s.rng.normal(size=(2, n))) + s.eps ** s.rng.uniform(.2, .6) * general(s, n)


def badly_scaled(s, n):
  rows, columns = s.eps ** s.rng.uniform(-.4, .4, (2, n))
  return rows[:, None] * general(s, n) * s.choose(1, columns)


def exact_det(matrix):
  """Elimination. mpmath's own takes a small pivot for 0."""
  rows, det = [list(row) for row in matrix], mp.mpf(1)
  while rows and det:
    i = max(range(len(rows)), key=lambda i: abs(rows[i][0]))
    pivot, *rest = rows.pop(i)
    det *= (-1) ** i * pivot
    ratios = [row[0] / (pivot or 1) for row in rows]
    rows = [[a - ratio * b for a, b in zip(row[1:], rest)] for row, ratio in zip(rows, ratios)]
  return det


def matrices(s, kind, n):
  stack = np.array([kind(s, n) for _ in range(math.prod(s.batch))])
  return Operand(s.rounded(stack.reshape(*s.batch, n, n)), 2)


def det(kinds, s):
  kind, n = s.choose(*kinds), s.choose(1, 2, 3, 4, 4, 5, 5, 6, 7, 7, 8, 9, 12)
  return Call(jnp.linalg.det, [matrices(s, kind, n)], exact_det, note=kind.__name__)


def complex_det(s):
  kind, n = s.choose(general, graded, rank_deficient, near_rank_one), s.choose(1, 2, 3, 4, 5, 8)
  real = matrices(s, kind, n)
  # A multiple of the real part keeps its rank and its condition.
  imaginary = s.choose(matrices(s, general, n), Operand(real.values / 2, 2))

  def exact(x, y):
    z = mp.mpc(exact_det(x + 1j * y))
    return [z.real, z.imag]

  return Call(lambda x, y: parts(jnp.linalg.det(x + 1j * y)), [real, imaginary], exact,
              result_core=(2,), note=kind.__name__, normwise=True)


# Scatters.


def with_ties(s, size):
  shape = (*s.batch, size)
  return Operand(s.mix(s.real(shape=shape, edges=(0, inf, -inf)), s.rng.integers(0, 3, shape)), 1)


def scatter(extremum, s):
  size, n_updates = s.choose(1, 3, 8), s.choose(1, 4, 9, 17)
  indices = s.rng.integers(0, size + 1, n_updates)  # One is out of bounds, and dropped.
  function = lambda x, updates: getattr(x.at[..., indices], extremum.__name__)(updates)
  exact = lambda x, updates: [extremum([x[i], *updates[indices == i]]) for i in range(size)]
  return Call(function, [with_ties(s, size), with_ties(s, n_updates)], exact,
              result_core=(size,), note=f"indices={indices.tolist()}")


def segment(extremum, empty, s):
  size, n_values = s.choose(1, 3, 8), s.choose(4, 9, 17)
  ids = s.rng.integers(0, size + 1, n_values)
  reduce = getattr(jax.ops, f"segment_{extremum.__name__}")
  function = lambda x: jnp.moveaxis(reduce(jnp.moveaxis(x, -1, 0), ids, size), 0, -1)
  exact = lambda x: [extremum([empty, *x[ids == i]]) for i in range(size)]
  return Call(function, [with_ties(s, n_values)], exact, result_core=(size,),
              note=f"ids={ids.tolist()}")


# Rotations.


def small_vectors(s):
  """Vectors shorter than pi, some of them 0."""
  lengths = 1.7 * s.unit((*s.batch, 1), edges=[0])
  return s.rounded(lengths * s.rng.uniform(-1, 1, (*s.batch, 3)))


def from_rotvec(s):
  degrees = s.chance(.2)

  def exact(vector):
    vector = vector * (mp.pi / 180 if degrees else 1)
    half = mp.norm(list(vector)) / 2
    return [*vector * (mp.sinc(half) / 2), mp.cos(half)]

  return Call(lambda v: Rotation.from_rotvec(v, degrees).as_quat(), [Operand(small_vectors(s), 1)],
              exact, result_core=(4,), note=f"{degrees=}", normwise=True)


def quaternions(s):
  scalar = s.signs((*s.batch, 1)) * s.rng.uniform(.1, 1, (*s.batch, 1))
  return Operand(s.rounded(np.concatenate([small_vectors(s), scalar], -1)), 1)


def exact_angle(q):
  return 2 * mp.atan2(mp.norm(list(q[:3])), abs(q[3]))


def as_rotvec(s):
  exact = lambda q: q[:3] * (2 * mp.sign(q[3]) / mp.norm(list(q)) / mp.sinc(exact_angle(q) / 2))
  return Call(lambda q: Rotation.from_quat(q).as_rotvec(), [quaternions(s)], exact,
              result_core=(3,), normwise=True)


def magnitude(s):
  return Call(lambda q: Rotation.from_quat(q).magnitude(), [quaternions(s)], exact_angle)


SUBJECTS = {
    **{name: functools.partial(softmax, name)
       for name in ("nn.softmax", "nn.log_softmax", "special.softmax", "special.log_softmax")},
    "nn.softmax[other rule]": softmax_with_other_rule,
    "special.logsumexp": logsumexp,
    "jnp.linalg.det": functools.partial(det, [general, rank_deficient, badly_scaled]),
    "jnp.linalg.det[ill-conditioned]": functools.partial(
        det, [kernel, kernel, graded, near_rank_one]),
    "jnp.linalg.det[complex]": complex_det,
    "at.max": functools.partial(scatter, max),
    "at.min": functools.partial(scatter, min),
    "ops.segment_max": functools.partial(segment, max, mp.ninf),
    "ops.segment_min": functools.partial(segment, min, mp.inf),
    "Rotation.from_rotvec": from_rotvec,
    "Rotation.as_rotvec": as_rotvec,
    "Rotation.magnitude": magnitude,
}
