"""Warns if a loop takes each device's own gradient, but starts from the sum of all of them.

  state = (start, jax.grad(own_energy)(start))  # `start` is replicated, so this is summed
  lax.scan(leapfrog, state, own_noise)          # the carry is promoted, and later ones are not

Stock rejects the loop. The sum may be meant, and was made before anything showed that it is not.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from jax._src import core, source_info_util
from jax._src.fork.base import hooks, jaxprs, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.varying import analysis, sums

_START = vma.Tag("the cast of the start of a loop that takes a derivative")


def marking(body: core.Jaxpr) -> contextlib.AbstractContextManager[Any]:
  """A context for the casts that promote the carries of `body`."""
  return vma.tagged(_START) if analysis.takes_gradient(body) else contextlib.nullcontext()


def _is_start(eqn: core.JaxprEqn) -> bool:
  return (eqn.primitive is core.pvary_p and _START in eqn.source_info.name_stack.stack
          and not analysis.is_transposed(eqn))


def warning_of_summed_starts(stock: Function) -> Function:
  @functools.wraps(stock)
  def _shard_map_lowering(ctx: Any, *args: Any, jaxpr: core.Jaxpr, **params: Any) -> Any:
    if (summed := sums.cotangent_sums(jaxpr)) and any(map(_is_start, jaxprs.equations(jaxpr))):
      for axis in vma.ordered(summed):
        analysis.follows_sum(jaxpr, frozenset([axis]), visit=_warn)
    return stock(ctx, *args, jaxpr=jaxpr, **params)
  return _shard_map_lowering


def _warn(eqn: core.JaxprEqn, axes: vma.Axes) -> None:
  axis, = axes
  if _is_start(eqn) and axis in eqn.params["axes"]:
    hooks.warn(
        f"Inside shard_map, the loop at {source_info_util.summarize(eqn.source_info)} takes each "
        f"device's own gradient, but starts from one that is summed over {axis!r}, since it was "
        "taken in a replicated value. For a sampler or an integrator that is wrong: apply "
        f"jax.lax.pcast(..., {axis!r}, to='varying') to the starting point, before the first "
        "gradient. If the sum is meant, apply it to the loop's initial carry instead.")
