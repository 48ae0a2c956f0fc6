"""Draws a program around one call: what makes its operands, what uses its result, and how it runs.

A program depends only on its key, so that each process can draw it for itself.
"""

import dataclasses
import math
import zlib
from collections.abc import Callable

import ml_dtypes
import numpy as np

from differential import array_subjects
from differential.call import Call, Operand
from differential.source import REGIMES, Source, pick
from differential.subjects import SUBJECTS


@dataclasses.dataclass(frozen=True)
class Producer:
  """An operation that XLA can fuse into the function. `xp` is `jax.numpy`, or mpmath's stand-in."""
  text: str
  apply: Callable  # (xp, input) -> operand
  invert: Callable  # operand -> input
  rounding: Callable | None = abs  # Its rounding error, as a change of the input in units of eps.


# Every dtype holds these constants exactly, so that the oracle has the same ones.
PRODUCERS = dict(
    none=Producer("{}", lambda xp, u: u, lambda x: x, None),
    negate=Producer("-{}", lambda xp, u: -u, lambda x: -x, None),
    divide=Producer("{} / 0.703125", lambda xp, u: u / .703125, lambda x: x * .703125),
    multiply=Producer("{} * 1.296875", lambda xp, u: u * 1.296875, lambda x: x / 1.296875),
    multiply_add=Producer("{} * 1.296875 + 0.125", lambda xp, u: u * 1.296875 + .125,
                          lambda x: (x - .125) / 1.296875, lambda u: abs(u) + .125),
    exp=Producer("exp({})", lambda xp, u: xp.exp(u), np.log, lambda u: abs(u) + 1),
    matmul=Producer(
        "stack([{0}, {0}], -1) @ [0.40625, 0.296875]",
        lambda xp, u: xp.stack([u, u], -1) @ xp.asarray([.40625, .296875], u.dtype),
        lambda x: x / .703125))

ORDERS = {"value": 0, "jvp": 1, "grad": 1, "jvp of grad": 2, "grad of grad": 2}
# Around the widths of vector registers, where a loop gains or loses a scalar remainder.
BATCHES = [(), (1,), (3,), (4,), (7,), (8,), (9,), (16,), (17,), (31,), (32,), (33,), (64,), (65,),
           (100,), (128,), (257,), (2, 17), (4, 8), (6, 15), (8, 33)]
ARRAY_BATCHES = [(), (1,), (2,), (3,), (4,), (8,), (17,), (32,), (64,), (2, 3), (4, 9)]
DEVICES = 2


@dataclasses.dataclass(frozen=True)
class Input:
  """What the program is given, and makes an operand of."""
  operand: Operand
  values: np.ndarray
  producer: Producer
  passed_as: str  # "argument", "constant" or "Python scalar"
  sharded: bool
  tangent: np.ndarray | None = None  # Its direction, in a jvp or the second of two derivatives.

  def rounding(self):
    """How far rounding can move each element, in units of eps.

    A scalar such as 1 or 1/2 that reaches the function as it is marks an edge, and stays there.
    """
    u = self.values
    if self.operand.discrete:
      return np.zeros_like(u)
    if self.producer.rounding:
      return np.where(np.isfinite(u), self.producer.rounding(u), 0)
    marks_edge = (self.operand.core_rank == 0) & (abs(u) <= 16) & (2 * u == np.round(2 * u))
    return np.where(np.isfinite(u) & ~marks_edge, abs(u), 0)


@dataclasses.dataclass(frozen=True)
class Program:
  key: str
  call: Call
  inputs: list[Input]
  dtype: np.dtype
  x64: bool
  regime: str
  batch: tuple[int, ...]
  consumer: str  # Elementwise: "none", "log" of the magnitude, or "exp".
  mask: np.ndarray | None  # The results that a `where` keeps.
  reduction: str  # "none", "sum" or "weighted sum"
  weights: np.ndarray  # Of each result in the sum.
  loop: str  # "none", "vmap" or "scan", over the leading axis.
  mesh: str  # "none", "auto", "explicit" or "shard_map"
  jit: bool
  derivative: str
  wrt: tuple[int, ...]  # The inputs that a gradient is for. The result is their gradients, joined.

  @property
  def order(self):
    return ORDERS[self.derivative]

  def __str__(self):
    operands = ", ".join(x.producer.text.format(f"u{i}") for i, x in enumerate(self.inputs))
    note = f"; {self.call.note}" if self.call.note else ""
    text = f"{self.key.partition(':')[0]}({operands}{note})"
    text = {"none": "{}", "log": "log(abs({}))", "exp": "exp({})"}[self.consumer].format(text)
    text = text if self.mask is None else f"where(mask, {text}, 0)"
    text = text if self.reduction == "none" else f"{self.reduction} of {text}"
    moved = [f"u{i}" for i, x in enumerate(self.inputs) if x.tangent is not None]
    how = (self.derivative + (" in " if self.wrt else "") + ", ".join(f"u{i}" for i in self.wrt)
           + (f" along {', '.join(moved)}" if moved else ""))
    settings = [self.dtype.name + " with x64" * self.x64, "jit" if self.jit else "eager",
                f"loop: {self.loop}", f"mesh: {self.mesh}", f"regime: {self.regime}"]
    inputs = [f"u{i}: {x.passed_as} {list(x.values.shape)}" + " sharded" * x.sharded
              for i, x in enumerate(self.inputs)]
    return "\n".join([f"{how}: {text}", ", ".join(settings), ", ".join(inputs)])


@np.errstate(all="ignore")
def draw(key):
  name = key.partition(":")[0]
  rng = np.random.default_rng(zlib.crc32(key.encode()))
  dtype = np.dtype(pick(rng, {np.float32: 14, np.float64: 5, ml_dtypes.bfloat16: .7,
                              np.float16: .7}))
  mesh = pick(rng, {"none": 13, "auto": 1.5, "explicit": 3.5, "shard_map": 2})
  batches = [batch for batch in (ARRAY_BATCHES if name in array_subjects.SUBJECTS else BATCHES)
             if mesh == "none" or (batch and batch[0] % DEVICES == 0)]
  source = Source(rng, dtype, batches[rng.integers(len(batches))], pick(rng, REGIMES))

  call = SUBJECTS[name](source)
  inputs = _inputs(source, call, mesh)
  derivative = pick(rng, {"value": 7, "jvp": 2, "grad": 6, "jvp of grad": 2, "grad of grad": 1.5})
  inputs, wrt = _differentiated(source, inputs, derivative)

  shape = (*source.batch, *call.result_core)
  reduction = pick(rng, {"none": 8 * (not wrt), "sum": 1, "weighted sum": 1})
  # Neither takes an explicitly sharded axis beside a replicated one.
  loops = source.batch and mesh != "explicit"
  return Program(
      key, call, inputs, dtype, regime=source.regime, batch=source.batch, mesh=mesh,
      x64=dtype == np.float64 or source.chance(.1),
      consumer=pick(rng, {"none": 7, "log": 1.5, "exp": 1}),
      mask=np.asarray(rng.random(shape) < .7) if source.chance(.15) else None,
      reduction=reduction,
      weights=_multipliers(source, shape) if reduction == "weighted sum" else np.ones(shape),
      loop=pick(rng, {"none": 7, "vmap": 2, "scan": 1}) if loops else "none",
      # Without jit each primitive compiles alone, which takes long for a derivative or a mesh.
      jit=ORDERS[derivative] == 2 or mesh == "shard_map" or source.chance(.92),
      derivative=derivative, wrt=wrt)


def _multipliers(source, shape):
  return source.rounded(source.signs(shape) * source.rng.uniform(.5, 2, shape))


def _inputs(source, call, mesh):
  """One of them, the lead, is a real argument with the whole batch."""
  operands = list(call.operands)
  real = [i for i, operand in enumerate(operands) if not operand.discrete]
  lead = source.choose(*[i for i in real if operands[i].batch == source.batch] or real)
  values = operands[lead].values
  whole = np.broadcast_to(values, source.batch + values.shape[len(operands[lead].batch):])
  operands[lead] = dataclasses.replace(operands[lead], values=whole)

  inputs = []
  for i, operand in enumerate(operands):
    scalar = operand.values.ndim == 0 and operand.dtype is None
    passed_as = "argument" if i == lead else pick(
        source.rng, {"argument": 4, "constant": 1, "Python scalar": 3 * scalar})
    producer = _producer(source, operand) if passed_as == "argument" else PRODUCERS["none"]
    values = operand.values if operand.discrete else source.rounded(producer.invert(operand.values))
    sharded = (mesh != "none" and passed_as == "argument" and operand.batch == source.batch
               and (i == lead or mesh == "shard_map" or source.chance(.4)))
    inputs.append(Input(operand, np.asarray(values), producer, passed_as, sharded))
  return inputs


def _producer(source, operand):
  if operand.discrete or operand.verbatim:
    return PRODUCERS["none"]
  positive = bool(np.all((operand.values > 0) & (operand.values < math.inf)))
  return PRODUCERS[pick(source.rng, dict(
      none=12 if source.regime == "edges" else 3, negate=.5, divide=3, multiply=2, matmul=.7,
      multiply_add=1.5 * (source.regime == "everyday"), exp=1.5 * positive))]


def _differentiated(source, inputs, derivative):
  """The inputs with their tangents, and the indices of those that a gradient is for."""
  free = [i for i, x in enumerate(inputs) if x.passed_as == "argument" and not x.operand.discrete]
  some = lambda: tuple(free) if source.chance(.6) else (source.choose(*free),)
  wrt = some() if "grad" in derivative else ()
  moved = some() if derivative not in ("value", "grad") else ()
  return [dataclasses.replace(x, tangent=_multipliers(source, x.values.shape)) if i in moved else x
          for i, x in enumerate(inputs)], wrt
