"""`linear_call` under `vmap`, and differentiated in its residuals or in a part of its input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jax._src import core, custom_derivatives, util
from jax._src.interpreters import ad, batching
from jax._src.interpreters import partial_eval as pe

_primitive = custom_derivatives.linear_call_p
_stock_jvp, _stock_transpose = ad.primitive_jvps[_primitive], ad.primitive_transposes[_primitive]


def _num_fixed(params: dict[str, Any]) -> int:
  return params["num_callee_consts"] + params["num_res"]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
  """The declared map takes the tangent of its input. Its body is differentiated for the rest."""
  fixed, linear = util.split_list(tangents, [_num_fixed(params)])
  if any(type(t) is not ad.Zero for t in linear):
    out, out_tangents = _stock_jvp(
        primals, [*(ad.Zero(core.typeof(x).to_tangent_aval()) for x in primals[:len(fixed)]),
                  *map(ad.instantiate_zeros, linear)], **params)
  else:
    out = _primitive.bind(*primals, **params)
    out_tangents = [ad.Zero(core.typeof(y).to_tangent_aval()) for y in out]
  if any(perturbed := [type(t) is not ad.Zero for t in fixed]):
    jvp, _ = ad.jvp_jaxpr(params["callee"], perturbed + [False] * len(linear), True)
    terms = core.jaxpr_as_fun(jvp)(*primals, *util.partition_list(perturbed, fixed)[1])[len(out):]
    out_tangents = list(map(ad.add_tangents, out_tangents, terms))
  return out, out_tangents


def _transpose(cotangents: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
  """A part of the linear input may be known, as zeros."""
  fixed, linear = util.split_list(args, [_num_fixed(params)])
  if any(map(ad.is_undefined_primal, fixed)):
    raise TypeError("linear_call can be transposed in its linear_args, but not in its "
                    "residual_args or in a value that its function closes over.")
  unknown = [x if ad.is_undefined_primal(x) else ad.UndefinedPrimal(core.typeof(x)) for x in linear]
  return _stock_transpose(cotangents, *fixed, *unknown, **params)


def _batch(axis_data: Any, args: Sequence[Any], dims: Sequence[int | None], *, callee: core.Jaxpr,
           transpose_thunk: Any, num_callee_consts: int, num_res: int) -> Any:
  counts = dict(num_callee_consts=num_callee_consts, num_res=num_res)
  if all(dim is None for dim in dims):
    out = _primitive.bind(*args, callee=callee, transpose_thunk=transpose_thunk, **counts)
    return out, [None] * len(out)
  (fixed, linear), (fixed_dims, linear_dims) = (
      util.split_list(xs, [num_callee_consts + num_res]) for xs in (args, dims))
  linear = [batching.bdim_at_front(x, dim, axis_data.size, axis_data.explicit_mesh_axis)
            for x, dim in zip(linear, linear_dims)]

  def batched(jaxpr: core.Jaxpr, dims: list[int | None]) -> core.Jaxpr:
    in_dims = dims + [0] * (len(jaxpr.invars) - len(dims))
    return batching.batch_jaxpr_axes(jaxpr, axis_data, in_dims, [0] * len(jaxpr.outvars))[0]

  def batched_transpose() -> tuple[core.Jaxpr, list[Any]]:
    jaxpr, consts = transpose_thunk()
    jaxpr, more = pe.separate_consts(
        batched(jaxpr, [None] * len(consts) + fixed_dims[num_callee_consts:]))
    return jaxpr, [*more, *consts]

  callee, more = pe.separate_consts(batched(callee, fixed_dims))
  out = _primitive.bind(*more, *fixed, *linear, callee=callee, transpose_thunk=batched_transpose,
                        num_callee_consts=len(more) + num_callee_consts, num_res=num_res)
  return out, [0] * len(out)


ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _batch
