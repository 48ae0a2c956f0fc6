"""Says whether a primitive is a call, a branch or a loop, and where its jaxprs are.

  match structure.of(eqn.primitive, eqn.params):
    case structure.Call() as call: ...  # jit, remat, composite, ...

Only this module knows which parameter holds a primitive's body, and how its operands are
counted. A feature looks for its own rule for a primitive, and else takes its default for the
shape. Jaxprs are found by type, so a primitive that holds one and has no row is `Opaque`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from jax._src import core, util

Params = Mapping[str, Any]


@dataclasses.dataclass
class Shape:
  jaxprs: Sequence[core.Jaxpr]
  # Given others in place of `jaxprs`, returns the parameters that change.
  with_jaxprs: Callable[..., dict[str, Any]] = dict
  # Whether something else, such as a derivative rule, is tied to the types of the operands.
  fixed_types: bool = False


@dataclasses.dataclass
class Call(Shape):
  """Computes `jaxpr(*inputs(operands))`."""
  inputs: Callable[[Sequence[Any]], Sequence[Any]] = tuple
  linear_operands: int | None = None  # How many, at the end, its caller declares it linear in.

  @property
  def jaxpr(self) -> core.Jaxpr:
    return self.jaxprs[0]


@dataclasses.dataclass
class Branches(Shape):
  """The first operand chooses one of `jaxprs`, which gets the other operands."""
  platforms: Sequence[Sequence[str] | None] | None = None  # Of each, if the platform chooses.


@dataclasses.dataclass
class Loop(Shape):
  """Repeats `body`, from (consts, carry, xs) to (carry, ys).

  It takes `length` steps, or else has no xs and goes on while `test(*test_consts, *carry)`.
  """
  counts: tuple[int, int, int] = (0, 0, 0)  # Of the test's constants, the body's, and the carry.
  length: Any = None
  reverse: bool = False
  unroll: int = 1

  @property
  def body(self) -> core.Jaxpr:
    return self.jaxprs[0]

  @property
  def test(self) -> core.Jaxpr | None:
    return self.jaxprs[1] if self.length is None else None

  def split[T](self, operands: Sequence[T]) -> list[list[T]]:
    """The test's constants, the body's constants, the carry and the xs."""
    return util.split_list(operands, self.counts)


class Opaque(Shape):
  """Runs code in a way of its own. Only the subclasses say more."""


class Mapped(Opaque):
  """Gives its jaxpr a part of each operand: a shard, a row, or a ref that holds it."""


class Combiner(Opaque):
  """An operation on arrays, such as `reduce`, whose jaxprs only combine two elements."""


class Foreign(Opaque):
  """Hands its work to the host, or to a compiler that knows only some primitives."""


Row = Callable[[Params], Shape]


def call(key: str, **fields: Any) -> Callable[[Params], Call]:
  """The row of a call whose jaxpr is the parameter `key`."""
  return lambda params: Call((params[key],), lambda jaxpr: {key: jaxpr}, **fields)


def _cond(params: Params) -> Branches:
  return Branches(params["branches"], lambda *branches: dict(branches=branches),
                  platforms=params.get("branches_platforms"))


def _scan(params: Params) -> Loop:
  consts, carry, _ = params["ft_in"].unpack()
  return Loop((params["jaxpr"],), lambda body: dict(jaxpr=body),
              counts=(0, len(consts), len(carry)),
              length=params["length"], reverse=params["reverse"], unroll=params["unroll"])


def of_while(params: Params) -> Loop:
  body = params["body_jaxpr"]
  return Loop((body, params["cond_jaxpr"]),
              lambda body, test: dict(body_jaxpr=body, cond_jaxpr=test),
              counts=(params["cond_nconsts"], params["body_nconsts"], len(body.outvars)))


def _linear_solve(params: Params) -> Call:
  jaxprs = params["jaxprs"]

  def inputs(operands: Sequence[Any]) -> list[Any]:
    _, _, consts, _, b = util.split_list(operands, params["const_lengths"])
    return consts + b

  return Call((jaxprs.solve,), lambda solve: dict(jaxprs=jaxprs._replace(solve=solve)),
              fixed_types=True, inputs=inputs, linear_operands=len(jaxprs.matvec.outvars))


def _linear_call(params: Params) -> Call:
  linear = len(params["callee"].invars) - params["num_callee_consts"] - params["num_res"]
  return call("callee", fixed_types=True, linear_operands=linear)(params)


def _mapped(params: Params) -> Mapped:
  return Mapped((params["jaxpr"],), lambda jaxpr: dict(jaxpr=jaxpr), fixed_types=True)


def _opaque(kind: type[Opaque], fixed_types: bool = True) -> Row:
  return lambda params: kind(jaxprs_in(params), fixed_types=fixed_types)

_unknown = _opaque(Opaque)


def of_hi_primitive(params: Params) -> Shape:
  from jax._src import ad_checkpoint  # These import this module.
  from jax._src.lax.control_flow import loops

  prim = params["_prim"]
  if not (kind := {ad_checkpoint.RematTraced: Call, loops.Scan3: Mapped}.get(type(prim))):
    return _unknown(params)
  remade = lambda jaxpr: dict(_prim=type(prim)(**prim.params | dict(jaxpr=jaxpr)))
  return kind((prim.jaxpr,), remade, fixed_types=True)


# By name, because most of these primitives do not exist yet. build/edits/base.toml watches each.
ROWS: dict[str, Row] = {
    "composite": call("call_jaxpr"),
    "compute_on": call("jaxpr"),
    "eval_jaxpr": call("call_jaxpr"),
    "jit": call("jaxpr"),
    "program_order": call("call_jaxpr"),
    "remat2": call("jaxpr"),
    "xla_metadata_call": call("jaxpr"),

    "custom_jvp_call": call("call_jaxpr", fixed_types=True),
    "custom_linear_solve": _linear_solve,
    "custom_partitioning": call("call", fixed_types=True),
    "custom_vjp_call": call("call_jaxpr", fixed_types=True),
    "custom_vmap_call": call("call", fixed_types=True),
    "linear_call": _linear_call,
    "remat_opt": call("fwd_jaxpr", fixed_types=True),

    "cond": _cond,
    "scan": _scan,
    "while": of_while,

    "shard_map": _mapped,
    "run_state": lambda params: (_mapped if all(params["is_initialized"]) else _unknown)(params),
    "call_hi_primitive": of_hi_primitive,
    **dict.fromkeys(["call_hi_primitive_linearized", "custom_lin"], _unknown),
    **dict.fromkeys(["reduce", "reduce_window", "select_and_scatter"], _opaque(Combiner)),
    **dict.fromkeys(["scatter", "scatter-add", "scatter-max", "scatter-min", "scatter-mul",
                     "scatter-sub"], _opaque(Combiner, fixed_types=False)),
    **dict.fromkeys(["cudnn_fusion", "fused_call", "mpmd_map", "pallas_call"], _opaque(Foreign)),
    **dict.fromkeys(["buffer_callback", "call_exported", "call_tf", "ffi_call", "io_callback",
                     "pure_callback"], _opaque(Foreign, fixed_types=False)),
}


def of(primitive: core.Primitive, params: Params) -> Shape | None:
  """A `Call`, `Branches`, `Loop` or `Opaque`. None for an operation that runs no other code."""
  if row := ROWS.get(primitive.name):
    return row(params)
  if not jaxprs_in(params):
    return None
  is_call = primitive.impl == core.eval_jaxpr_p.impl  # As `create_call_primitive` makes it.
  return (call("call_jaxpr") if is_call else _unknown)(params)


def jaxprs_in(params: Params) -> list[core.Jaxpr]:
  """All the jaxprs that a primitive holds, whether it runs them or keeps them for its rules."""
  if isinstance(own := getattr(params.get("_prim"), "params", None), dict):
    # Those of a hijax primitive, which may keep a traced function in place of its jaxpr.
    return _jaxprs_among(getattr(x, "jaxpr", x) for x in own.values())
  return _jaxprs_among(params.values())


def _jaxprs_among(values: Iterable[Any]) -> list[core.Jaxpr]:
  found, pending = [], list(values)
  while pending:
    if isinstance(x := pending.pop(), core.Jaxpr):
      found.append(x)
    elif isinstance(x, (tuple, list)):
      pending += x
  return found[::-1]


def is_transformed_inside(params: Params) -> bool:
  """Whether JAX differentiates or batches a primitive by doing so to each equation inside it."""
  return any(key in params for key in ("jaxpr", "call_jaxpr", "body_jaxpr", "branches"))
