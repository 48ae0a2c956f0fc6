"""For each primitive that holds a jaxpr, a way to run `f(x, t)` inside it.

`f` is elementwise, on two vectors of one type, and is linear in `t`.
"""

import contextlib
import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import P, lax
from jax._src import core, custom_derivatives
from jax._src.cudnn import fusion
from jax._src.lax import windowed_reductions
from jax._src.pallas.fuser import custom_fusion_lib
from jax._src.state import discharge
from jax.custom_derivatives import linear_call
from jax.experimental import fused
from jax.experimental import pallas as pl
from jax.experimental.compute_on import compute_on
from jax.experimental.custom_partitioning import custom_partitioning
from jax.experimental.overlap import program_order
from jax.experimental.xla_metadata import xla_metadata_call
from jax.extend.core import create_call_primitive
from jax.interpreters import mlir

from helpers import mesh


@dataclasses.dataclass(frozen=True)
class Holder:
  primitive: str
  around: Callable  # From f to a function like it.
  option: str | None = None  # One of JAX's, which must be on.

  @contextlib.contextmanager
  def configured(self):
    with getattr(jax._src.config, self.option)(True) if self.option else contextlib.nullcontext():
      yield


def with_custom_jvp(f):
  g = jax.custom_jvp(f)
  g.defjvp(lambda primals, tangents: jax.jvp(f, primals, tangents))
  return g


def with_custom_vjp(f, **options):
  g = jax.custom_vjp(f)
  g.defvjp(lambda *args: (f(*args), args), lambda args, ct: jax.vjp(f, *args)[1](ct), **options)
  return g


def forward_rule(f):
  """With optimize_remat, a forward rule is a call of its own."""
  def run(x, t):
    g = with_custom_vjp(f, optimize_remat=True)
    eqn, = (e for e in jax.make_jaxpr(lambda *args: jax.vjp(g, *args)[0])(x, t).eqns
            if e.primitive is custom_derivatives.remat_opt_p)
    return eqn.primitive.bind(x, t, **eqn.params)[-1]
  return run


def partitioned(f):
  def partition(mesh, operands, result):
    return mesh, f, result.sharding, tuple(x.sharding for x in operands)

  g = custom_partitioning(f)
  g.def_partition(partition, sharding_rule="i, i -> i")
  return jax.jit(g)


def bound(primitive, key="call_jaxpr"):
  return lambda f: lambda x, t: primitive.bind(x, t, **{key: jax.make_jaxpr(f)(x, t)})[0]


def scan(f):
  rows = lambda *xs: [jnp.expand_dims(x, 0) for x in xs]
  return lambda x, t: lax.scan(lambda _, row: (None, f(*row)), None, rows(x, t))[1][0]


def while_loop(f):
  step = lambda x: lambda state: (state[0] + 1, f(x, state[1]))
  return lambda x, t: lax.while_loop(lambda state: state[0] < 1, step(x), (0, t))[1]


def linear_solve(f):
  return lambda x, t: lax.custom_linear_solve(lambda y: y, t, lambda _, b: f(x, b), symmetric=True)


def run_state(f):
  def update(refs):
    refs[1][...] = f(refs[0][...], refs[1][...])
  return lambda x, t: discharge.run_state(update)((x, t))[1]


def sharded(f):
  def run(x, t):
    inside = not jax.sharding.get_abstract_mesh().empty
    return jax.shard_map(f, mesh=None if inside else mesh(j=1), axis_names={"j"}, in_specs=P(),
                         out_specs=P())(x, t)
  return run


def kernel(f):
  def body(x, t, out):
    out[...] = f(x[...], t[...])

  def run(x, t):
    like = jax.ShapeDtypeStruct(x.shape, x.dtype, manual_axis_type=jax.typeof(t).mat)
    return pl.pallas_call(body, like, interpret=True)(x, t)
  return run


def custom_fusion(f):
  g = custom_fusion_lib.custom_fusion(f)
  g.def_eval_rule(lambda _, *args: (f(*args),))
  g.def_pull_block_spec(lambda blocks: blocks * 2)
  return g


def fused_call(f):
  run = fused.fused(out_spaces=(jax.memory.Space.Device,))
  return lambda x, t: run(lambda *args: [f(*args)])(x, t)[0]


# These two lower only for CUDA. On the CPU they stand in as the calls that they mean.
for _primitive in (fused.fused_p, fusion.cudnn_fusion_p):
  mlir.register_lowering(_primitive, mlir.lower_fun(
      lambda *args, jaxpr, **_: core.jaxpr_as_fun(jaxpr)(*args)), platform="cpu")

HOLDERS = {
    "composite": Holder("composite", lambda f: lax.composite(f, "test.f")),
    "compute_on": Holder("compute_on", lambda f: compute_on(
        f, compute_type="device", out_memory_spaces=jax.memory.Space.Device)),
    "cond": Holder("cond", lambda f: lambda x, t: lax.cond(x[0] != 7, f, lambda x, t: t, x, t)),
    "created_call": Holder("created", bound(create_call_primitive("created"))),
    "cudnn_fusion": Holder("cudnn_fusion", lambda f: jax.jit(fusion.cudnn_fusion(f))),
    "custom_fusion": Holder("custom_fusion", custom_fusion),
    "custom_jvp": Holder("custom_jvp_call", with_custom_jvp),
    "custom_jvp3": Holder("call_hi_primitive", with_custom_jvp, "custom_jvp3"),
    "custom_linear_solve": Holder("custom_linear_solve", linear_solve),
    "custom_partitioning": Holder("custom_partitioning", partitioned),
    "custom_vjp": Holder("custom_vjp_call", with_custom_vjp),
    "custom_vjp3": Holder("call_hi_primitive", with_custom_vjp, "custom_vjp3"),
    "custom_vmap": Holder("custom_vmap_call", jax.custom_batching.sequential_vmap),
    "eval_jaxpr": Holder("eval_jaxpr", bound(core.eval_jaxpr_p)),
    "fused_call": Holder("fused_call", fused_call),
    "jit": Holder("jit", jax.jit),
    "linear_call": Holder("linear_call", lambda f: lambda x, t: linear_call(f, f, x, t)),
    "pallas_call": Holder("pallas_call", kernel),
    "program_order": Holder("program_order", lambda f: program_order(f, enforce=False)),
    "program_order_enforced": Holder("program_order", lambda f: program_order(f, enforce=True)),
    "remat": Holder("remat2", jax.checkpoint),
    "remat3": Holder("call_hi_primitive", jax.checkpoint, "remat3"),
    "remat_opt": Holder("remat_opt", forward_rule),
    "run_state": Holder("run_state", run_state),
    "scan": Holder("scan", scan),
    "scan3": Holder("call_hi_primitive", scan, "scan3"),
    "shard_map": Holder("shard_map", sharded),
    "while": Holder("while", while_loop),
    "xla_metadata": Holder("xla_metadata_call", lambda f: xla_metadata_call(f, stage="one")),
}

_ADD = lambda a, b: a + b
_BOTH = jnp.zeros(2, int)

# Their jaxprs combine two elements. Each reduces a vector of two to a vector of one.
COMBINERS = {
    "reduce": lambda x: lax.reduce(x, 0., _ADD, (0,))[None],
    "reduce_window": lambda x: lax.reduce_window(x, 0., _ADD, (2,), (1,), "VALID"),
    "select_and_scatter": lambda x: windowed_reductions._select_and_scatter(
        jnp.array([0., 1, 0]) + 0 * jnp.isnan(x[0]), lax.ge, (2,), (1,), ((0, 0),), x,
        jnp.float32(0), _ADD)[1:2],
    "scatter": lambda x: x[:1].at[0].apply(lambda a: a - a),
    "scatter-add": lambda x: jnp.zeros(1).at[_BOTH].add(x),
    "scatter-sub": lambda x: jnp.zeros(1).at[_BOTH].subtract(x),
    "scatter-mul": lambda x: jnp.zeros(1).at[_BOTH[:1]].multiply(x[:1], unique_indices=True),
    "scatter-min": lambda x: jnp.full(1, jnp.inf).at[_BOTH].min(x),
    "scatter-max": lambda x: jnp.full(1, -jnp.inf).at[_BOTH].max(x),
}
