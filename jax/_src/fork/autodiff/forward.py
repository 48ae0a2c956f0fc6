"""Forward mode through `custom_vjp`, by transposing the backward rule.

  sine = jax.custom_vjp(jnp.sin)
  sine.defvjp(lambda x: (sine(x), x), lambda x, g: (g * jnp.cos(x),))
  jax.jvp(sine, (1.,), (1.,))

Stock's JVP emits a linear primitive that is known only by its transpose, and raises if that is run,
batched or differentiated. It gets those rules here. Its transpose, and so reverse mode, stays.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax._src import (
  ad_util,
  api,
  api_util,
  core,
  custom_derivatives,
  dtypes,
  errors,
  hijax,
  lax,
  source_info_util,
  util,
)
from jax._src import flattree as ft
from jax._src.fork.autodiff import both_rules, replay
from jax._src.fork.base import jaxprs
from jax._src.interpreters import ad, batching, mlir
from jax._src.interpreters import partial_eval as pe


def _refusal(rule: str, problem: str) -> TypeError:
  return TypeError(
      "can't apply forward-mode autodiff (jvp) to a custom_vjp function. Forward mode transposes "
      f"the backward rule, so that must be linear in its cotangent. But {rule} {problem}. Give the "
      "function a forward rule too, with its `defjvp`, or use reverse mode.")


@contextlib.contextmanager
def _own_lines() -> Iterator[None]:
  """Without this, each operation that is traced gets the line of the call being lowered."""
  state = source_info_util._source_info_context
  outer, state.context = state.context, source_info_util.new_source_info()
  try:
    yield
  finally:
    state.context = outer


def _push_forward(primitive: core.Primitive, rule: str, num_residuals: int, args: Sequence[Any],
                  params: dict[str, Any]) -> list[Any]:
  residuals, tangents = util.split_list(args, [num_residuals])
  outputs, _ = primitive.abstract_eval(*map(core.typeof, args), **params)
  has_tangent = [getattr(aval, "dtype", None) != dtypes.float0 for aval in outputs]
  others, types = util.partition_list(has_tangent, [aval.to_ct_aval() for aval in outputs])

  def pull_back(residuals: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
    totals = [ad.ValAccum(core.typeof(t).to_ct_aval()) for t in tangents]
    with both_rules.transposing(True):
      ad.fancy_transposes[primitive](
          util.merge_lists(has_tangent, list(map(ad.Zero, others)), cotangents), *residuals,
          *totals, **params)
    # A backward rule may answer in another precision.
    return [lax.convert_element_type(ad.instantiate_zeros(total.freeze()), core.typeof(t).dtype)
            for total, t in zip(totals, tangents)]

  debug = api_util.debug_info("custom_vjp bwd", pull_back, (), {}).with_unknown_names()
  try:
    with _own_lines():
      jaxpr, _ = pe.trace_to_jaxpr_nocache(
          pull_back, ft.flatten_args(list(map(core.typeof, residuals)), types), debug)
  except errors.JAXTypeError as error:
    raise _refusal(rule, "needs concrete values, and cannot be traced") from error
  except errors.TracerArrayConversionError as error:
    raise _refusal(rule, "calls NumPy, and cannot be traced") from error
  jaxpr = replay.silenced(jaxpr)  # No backward pass takes place, so there is none to report on.
  if lasting := replay.lasting_effects(jaxpr):
    raise _refusal(rule, f"has a side effect, {type(lasting[0]).__name__}")
  from jax._src.fork.autodiff import linearity  # Kept out of `import jax`.

  if fault := linearity.first_fault(jaxpr, [False] * len(residuals) + [True] * len(types)):
    raise _refusal(rule, ", at ".join(filter(None, fault)))

  linear = functools.partial(core.jaxpr_as_fun(jaxpr), *residuals)
  with both_rules.transposing(True):
    results = api.linear_transpose(linear, *map(ad_util.zeros_like_aval, types))(list(tangents))
  return util.merge_lists(has_tangent, list(map(ad_util.zeros_like_aval, others)), results)


def _custom_lin(*args: Any, **params: Any) -> list[Any]:
  return _push_forward(ad.custom_lin_p, params["bwd"].debug_info.func_src_info, params["num_res"],
                       args, params)


def _hijax_linearized(*args: Any, **params: Any) -> list[Any]:
  """What `jax_custom_vjp3` and `generic_batching` emit in place of `custom_lin`."""
  prim = params["_prim"]
  name = prim.traced.fun_name if isinstance(prim, hijax.CustomVJPTraced) else type(prim).__name__
  return _push_forward(hijax.call_hi_primitive_linearized_p, f"the backward rule of {name}",
                       params["residuals_tree"].num_leaves, args, params)


def _traced(compute: Callable[..., Any], args: Sequence[Any], params: dict[str, Any]) -> core.Jaxpr:
  debug = api_util.debug_info("custom_vjp jvp", compute, (), {}).with_unknown_names()
  return pe.trace_to_jaxpr_nocache(functools.partial(compute, **params), ft.flatten_args(*args),
                                   debug)[0]


def _jvp(compute: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any],
         **params: Any) -> Any:
  jaxpr = _traced(compute, list(map(core.typeof, primals)), params)
  out, out_tangents = ad.jvp(core.jaxpr_as_fun(jaxpr), ft.flatten_list(list(primals)),
                             ft.flatten_list(list(tangents)), instantiate=False)
  return list(out), list(out_tangents)


def _batch(compute: Callable[..., Any], axis_data: Any, args: Sequence[Any],
           dims: Sequence[int | None], **params: Any) -> Any:
  types = [core.typeof(x) if dim is None else core.mapped_aval(axis_data.size, dim, core.typeof(x))
           for x, dim in zip(args, dims)]
  jaxpr, out_dims = batching.batch_jaxpr2(_traced(compute, types, params), axis_data, tuple(dims))
  return core.jaxpr_as_fun(jaxpr)(*args), out_dims


def _unless_unbatched(primitive: core.Primitive, compute: Callable[..., Any], axis_data: Any,
                      args: Sequence[Any], dims: Sequence[int | None], **params: Any) -> Any:
  """Reverse mode may yet transpose it, and then the rule need not be linear."""
  if any(dim is not None for dim in dims):
    return _batch(compute, axis_data, args, dims, **params)
  out = primitive.bind(*args, **params)
  return out, [None] * len(out)


def _transpose_call(cotangents: Sequence[Any], *args: Any, **params: Any) -> Any:
  """The transpose of a linear custom_vjp function is its backward rule."""
  from jax._src.fork.autodiff import linearity

  jaxpr = params["call_jaxpr"]
  if both_rules.transposing.value:  # Forward mode, of a backward rule that calls this function.
    return ad.backward_pass3(jaxpr, False, jaxpr.consts, args, cotangents)
  is_linear = [isinstance(x, ad.GradAccum) for x in args]
  if linearity.first_fault(jaxpr, is_linear):
    raise NotImplementedError(
        "Transpose rule (for reverse-mode differentiation) for 'custom_vjp_call' not implemented "
        f"for {jaxpr.debug_info.func_name}, which is not known to be linear. Use jax.vjp.")
  constants, totals = util.partition_list(is_linear, args)
  call = lambda *linear: jaxprs.bind(custom_derivatives.custom_vjp_call_p, params,
                                     *util.merge_lists(is_linear, constants, linear))
  _, pull_back = api.vjp(call, *(ad_util.zeros_like_aval(x.aval.to_ct_aval()) for x in totals))
  for total, cotangent in zip(totals, pull_back(list(map(ad.instantiate_zeros, cotangents)))):
    total.accum(cotangent)


for _primitive, _compute in [(ad.custom_lin_p, _custom_lin),
                             (hijax.call_hi_primitive_linearized_p, _hijax_linearized)]:
  ad.primitive_jvps[_primitive] = functools.partial(_jvp, _compute)
  batching.fancy_primitive_batchers[_primitive] = functools.partial(
      _unless_unbatched, _primitive, _compute)
ad.custom_lin_p.def_impl(_custom_lin)
mlir.register_lowering(ad.custom_lin_p, mlir.lower_fun(_custom_lin), cacheable=False)
hijax.call_hi_primitive_linearized_p.to_lojax = _hijax_linearized  # type: ignore[method-assign]
ad.fancy_transposes[custom_derivatives.custom_vjp_call_p] = _transpose_call
