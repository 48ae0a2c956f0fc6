"""Raises an error, where a collective under a varying predicate would otherwise hang.

  scale.defvjp(fwd, lambda x, g: (jnp.clip(lax.psum(g * x, "i"), -1, 1), None))
  lax.cond(x > 0, lambda: scale(w, x), lambda: x)

That sum cannot leave the branch. The gradient is right if all devices take the same branch, which
only the running program can know, so it checks. A branch or loop that itself calls a collective,
and that stock accepts, is left as it is.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from jax._src import core, source_info_util
from jax._src.fork.base import hooks, jaxprs, structure, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.base.vma import Axes
from jax._src.fork.varying import sums
from jax._src.interpreters import mlir


def checking_branches(stock: Function) -> Function:
  @functools.wraps(stock)
  def _cond_lowering(ctx: Any, index: Any, *args: Any, branches: Sequence[core.Jaxpr],
                     **params: Any) -> Any:
    aval = ctx.avals_in[0]
    for position, branch in enumerate(branches):
      if check := _check_for(ctx, vma.of_type(aval), branch):
        index, = mlir.lower_fun(lambda i, check=check, position=position: check(i, i == position),
                                multiple_results=False)(
            ctx.replace(primitive=None, avals_in=[aval], avals_out=[aval],
                        tokens_in=mlir.TokenSet({}), tokens_out=None), index)
    return stock(ctx, index, *args, branches=branches, **params)
  return _cond_lowering


def checking_loops(stock: Function) -> Function:
  @functools.wraps(stock)
  def _while_lowering(ctx: Any, *args: Any, **params: Any) -> Any:
    loop = structure.of_while(params)
    body, test = loop.jaxprs
    if check := _check_for(ctx, vma.of_type(test.out_avals[0]), body, test):
      def checked(*inputs: Any) -> list[Any]:
        going, = core.eval_jaxpr(test, test.consts, *inputs)
        return [check(going, going.any())]  # Under vmap, there is one for each element.

      params |= loop.with_jaxprs(body, jaxprs.trace_like(test, checked))
    return stock(ctx, *args, **params)
  return _while_lowering


def _check_for(ctx: Any, varying: Axes, *bodies: core.Jaxpr) -> Function | None:
  """A function `(x, enters) -> x` that raises unless all devices enter `bodies`, or none."""
  if not (found := varying and sums.collective_among_some(varying, *bodies)):
    return None
  eqn, axes = found
  line = source_info_util.summarize(eqn.source_info)
  message = lambda fault: (
      f"Inside shard_map, the operation at {line}, or its gradient, needs all devices along "
      f"{vma.ordered(axes)}, but it is in a branch or loop whose predicate {fault}. Make the "
      "predicate replicated with jax.lax.pmax, or give a solver a norm that sums over devices. If "
      "the devices do not depend on each other, apply jax.lax.pcast(..., to='varying') to the "
      "replicated values and refs beforehand, and leave any psum out of custom_vjp rules.")
  context = ctx.module_context
  if (context.lowering_parameters.for_export
      or context.axis_context.manual_axes != set(context.axis_context.mesh.axis_names)):
    # Such a program can have no callback.
    hooks.warn(message("can differ between them, and then the program will hang"))
    return None
  return functools.partial(_checked, axes, message("differs between them"))


def _checked(axes: Axes, message: str, x: Any, enters: Any) -> Any:
  from jax._src import callback  # These are not importable yet when `cond` is defined.
  from jax._src.lax import control_flow, parallel

  def fail(_: Any) -> NoReturn:
    raise ValueError(message)

  count = parallel.psum(enters.astype(np.int32), vma.ordered(axes))
  split = (count != 0) & (count != math.prod(map(core.get_axis_env().axis_size, axes)))
  # The result passes through the callback, so that no device can enter before it has run.
  struct = core.ShapeDtypeStruct(x.shape, x.dtype)
  return control_flow.cond(split, lambda: callback.pure_callback(fail, struct, x), lambda: x)
