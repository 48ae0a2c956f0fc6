"""Calls of the changed functions, under interpreters that know only some of JAX's primitives.

  python -m drop_in.interpreters NAME    prints the calls that work, as JSON
"""

import importlib.util
import inspect
import json
import sys
import warnings
from unittest import mock

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental import sparse
from jax.experimental.pallas import fuser
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.scipy import special, stats
from jax.sharding import AbstractDevice, AbstractMesh

BLOCK = jax.ShapeDtypeStruct((8, 128), "float32")
ROWS = pl.BlockSpec(BLOCK.shape, lambda i, *_: (i, 0))
H100 = AbstractDevice("NVIDIA H100 80GB HBM3", 1, "cuda")
TPU = AbstractDevice("TPU v5 lite", 1, "tpu")


def _kernel(f):
  def kernel(x, out):
    out[...] = f(x[...])
  return kernel


def _lower(call, device, block=BLOCK):
  with jax.sharding.use_abstract_mesh(AbstractMesh((1,), ("i",), abstract_device=device)):
    jax.jit(call).trace(block).lower(lowering_platforms=(device.platform,))


def mosaic_tpu(f):
  _lower(pl.pallas_call(_kernel(f), out_shape=BLOCK), TPU)


def mosaic_gpu(f, semantics=plgpu.LoweringSemantics.Warpgroup):
  row, params = BLOCK.update(shape=(128,)), plgpu.CompilerParams(lowering_semantics=semantics)
  _lower(plgpu.kernel(_kernel(f), out_type=row, compiler_params=params), H100, row)


def mosaic_gpu_lanes(f):
  mosaic_gpu(f, plgpu.LoweringSemantics.Lane)


def triton(f):
  from jax._src.pallas.triton import lowering as triton_lowering

  def verified(*args, **kwargs):  # Otherwise only a GPU's compiler would look at the module.
    result = lower(*args, **kwargs)
    result.module.operation.verify()
    return result

  lower = triton_lowering.lower_jaxpr_to_triton_module
  with mock.patch.object(triton_lowering, "lower_jaxpr_to_triton_module", verified):
    _lower(pl.pallas_call(_kernel(f), out_shape=BLOCK), H100)


def on_one_block(f, x):
  """The fuser's `f` for the second block of `x`, which has the shape of two."""
  g, values, _ = fuser.get_fusion_values(f, x)
  on_block, _, _ = fuser.pull_block_spec(
      g, ROWS, grid_len=1, scalar_prefetch_handler=fuser.make_scalar_prefetch_handler())(values, x)
  return on_block((1,), (), values, x[8:])


def fuser_pull(f):
  jax.eval_shape(lambda x: on_one_block(f, x), BLOCK.update(shape=(16, 128)))


def fuser_push(f):
  fuser.push_block_spec(f, ROWS)(BLOCK.update(shape=(16, 128)))


def sparsify(f):
  jax.eval_shape(sparse.sparsify(f), BLOCK)


INTERPRETERS = {f.__name__: f for f in (
    mosaic_tpu, mosaic_gpu, mosaic_gpu_lanes, fuser_pull, fuser_push, sparsify)}
if importlib.util.find_spec("jax.experimental.pallas.triton"):
  INTERPRETERS["triton"] = triton


def _functions():
  distributions = [value for value in vars(stats).values() if inspect.ismodule(value)]
  for module in (special, jax.nn, *distributions):
    yield from ((f"{module.__name__}.{name}", f) for name, f in vars(module).items()
                if callable(f) and not name.startswith("_"))
  for f in (jnp.hypot, jnp.logaddexp, jnp.logaddexp2, jnp.power, jnp.ldexp, jnp.remainder,
            jnp.fmod, lax.logistic):
    yield f"jax.{f.__name__}", f


def _values():
  for name, f in _functions():
    parameters = inspect.signature(f).parameters.values()
    required = sum(p.default is p.empty for p in parameters)
    optional = sum(p.name in ("loc", "scale") for p in parameters)
    yield name, lambda x, f=f, n=required: f(x, *[2.] * (n - 1))
    if (n := required + optional) > 1:
      yield f"{name} of arrays", lambda x, f=f, n=n: f(*[x] * n)
  for f in (jax.nn.softmax, jax.nn.log_softmax):
    yield f"masked {f.__name__}", lambda x, f=f: f(x, where=x > 0)
  for name, options in {"plain": lambda x: {}, "masked": lambda x: {"where": x > 0},
                        "weighted": lambda x: {"b": x}}.items():
    yield f"{name} logsumexp", lambda x, options=options: x - special.logsumexp(
        x, -1, keepdims=True, **options(x))


def calls():
  """By name, functions of one array that return its like."""
  values = dict(_values())
  return values | {f"gradient of {name}": lambda x, f=f: jax.vjp(f, x)[1](x)[0]
                   for name, f in values.items()}


def error(interpreter, f):
  try:
    with warnings.catch_warnings(action="ignore"):
      INTERPRETERS[interpreter](f)
  except Exception as exception:
    return repr(exception)[:200]
  return None


if __name__ == "__main__":
  print(json.dumps([name for name, f in calls().items() if not error(sys.argv[1], f)]))
