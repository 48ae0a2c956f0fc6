"""Writes a program in JAX and runs it, on whichever JAX this process has."""

import contextlib
import dataclasses
import signal

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from differential.programs import DEVICES

CONSUMERS = {"none": lambda y: y, "log": lambda y: jnp.log(jnp.abs(y)), "exp": jnp.exp}
NUDGES = 4
SECONDS_TO_RUN = 15


@dataclasses.dataclass(frozen=True)
class Outcome:
  values: np.ndarray | None = None  # In float64.
  dtype: str = ""
  noise: np.ndarray | None = None  # How far the values move when the inputs move by an ulp.
  error: str = ""
  died: bool = False  # The process hung or crashed.


@np.errstate(all="ignore")
def run(program):
  try:
    with jax.enable_x64(program.x64), _mesh_context(program):
      f = staged(program)
      if program.jit:
        f = jax.jit(f).lower(*arguments(program)).compile()
        signal.alarm(SECONDS_TO_RUN)  # Only the end of the process stops a loop inside XLA.
      result = _joined(f(*arguments(program)))
      values, noise = result.astype(float), np.zeros(result.shape)
      # A single error can be small by luck. The spread of a few shows what is usual.
      for seed in range(NUDGES):
        change = abs(_joined(f(*arguments(program, nudge=seed))).astype(float) - values)
        noise = np.maximum(noise, np.where(np.isfinite(change), change, 0))
    return Outcome(values, result.dtype.name, noise)
  except Exception as error:
    return Outcome(error=f"{type(error).__name__}: {str(error).strip()[:300]}")
  finally:
    signal.alarm(0)


def arguments(program, nudge=None):
  """The inputs, with None for those that the program closes over, and the tangents by index."""
  rng, eps = np.random.default_rng(nudge), float(ml_dtypes.finfo(program.dtype).eps)

  def placed(x, values):
    if x.passed_as != "argument":
      return None
    values = np.asarray(values).astype(x.operand.dtype or program.dtype)
    if program.mesh == "none":
      return jnp.asarray(values)
    return jax.device_put(values, NamedSharding(_mesh(program), P("d") if x.sharded else P()))

  def nudged(x):
    if nudge is None:
      return x.values
    return x.values + eps * x.rounding() * rng.integers(-1, 2, x.values.shape)

  return ([placed(x, nudged(x)) for x in program.inputs],
          {i: placed(x, x.tangent) for i, x in enumerate(program.inputs) if x.tangent is not None})


def staged(program):
  """The program, as a function of what `arguments` returns."""
  primal = _primal(program)

  def grad(f, inputs, indices):
    return jax.grad(lambda new: f(_replaced(inputs, new)))({i: inputs[i] for i in indices})

  def jvp(f, inputs, tangents):
    return jax.jvp(lambda new: f(_replaced(inputs, new)),
                   [{i: inputs[i] for i in tangents}], [tangents])[1]

  def gradient(inputs):
    return grad(primal, inputs, program.wrt)

  def grad_of_grad(inputs, tangents):
    def slope(inputs):
      return sum(jnp.sum(g * tangents[i]) for i, g in grad(primal, inputs, tangents).items())
    return grad(slope, inputs, program.wrt)

  return {"value": lambda inputs, tangents: primal(inputs),
          "jvp": lambda inputs, tangents: jvp(primal, inputs, tangents),
          "grad": lambda inputs, tangents: gradient(inputs),
          "jvp of grad": lambda inputs, tangents: jvp(gradient, inputs, tangents),
          "grad of grad": grad_of_grad}[program.derivative]


def _joined(result):
  """One array, also for the gradients in several inputs."""
  if isinstance(result, dict):
    return np.concatenate([np.ravel(np.asarray(result[i])) for i in sorted(result)])
  return np.asarray(result)


def _replaced(items, new):
  return [new.get(i, item) for i, item in enumerate(items)]


def _mesh(program):
  kind = AxisType.Explicit if program.mesh == "explicit" else AxisType.Auto
  return jax.make_mesh((DEVICES,), ("d",), (kind,), devices=jax.devices("cpu")[:DEVICES])


def _mesh_context(program):
  return contextlib.nullcontext() if program.mesh == "none" else jax.set_mesh(_mesh(program))


def _primal(program):
  def body(inputs):
    operands = [x.producer.apply(jnp, u) for x, u in zip(program.inputs, inputs)]
    return CONSUMERS[program.consumer](program.call.function(*operands))

  def constant(x):
    if x.passed_as == "Python scalar":
      return float(x.values)
    return x.values.astype(x.operand.dtype or program.dtype)

  mapped = body
  if program.loop == "vmap":
    mapped = _over_leading_axis(program, jax.vmap, mapped)
  if program.loop == "scan":
    mapped = _over_leading_axis(program, lambda f: lambda xs: jax.lax.map(f, xs), mapped)
  if program.mesh == "shard_map":
    shard_map = lambda f: jax.shard_map(f, in_specs=P("d"), out_specs=P("d"))
    mapped = _over_leading_axis(program, shard_map, mapped)

  def primal(inputs):
    y = mapped([constant(x) if u is None else u for x, u in zip(program.inputs, inputs)])
    if program.mask is not None:
      y = jnp.where(program.mask, y, 0)
    if program.reduction == "weighted sum":
      y = y * program.weights.astype(y.dtype)
    return y if program.reduction == "none" else y.sum()

  return primal


def _over_leading_axis(program, transform, f):
  """`transform` of `f`, in the inputs that have the whole batch. It closes over the others."""
  whole = [i for i, x in enumerate(program.inputs) if x.operand.batch == program.batch]
  return lambda inputs: transform(lambda slices: f(_replaced(inputs, slices)))(
      {i: inputs[i] for i in whole})
