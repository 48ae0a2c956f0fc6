"""The calls into upstream that differ between the bases. No other module asks for the version."""

# mypy: disable-error-code="attr-defined"

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jax import version
from jax._src import core
from jax._src import linear_util as lu
from jax._src.interpreters import mlir

_SINCE_0_12_2 = version.__version_info__ >= (0, 12, 2)


def dead_variables(jaxpr: core.Jaxpr) -> Sequence[Iterable[core.Var]]:
  """For each equation, the variables that nothing after it needs."""
  if _SINCE_0_12_2:
    return core.dead_vars(jaxpr)
  last_used = core.last_used(jaxpr)
  return [{x for x in eqn.invars if isinstance(x, core.Var) and last_used[x] is eqn}
          for eqn in jaxpr.eqns]


def around_jvp(wrapper: Callable[..., Any], jvp: Any) -> Any:
  """`partial(wrapper, jvp)`, in the form in which `linearize_from_jvp` takes its rule."""
  if _SINCE_0_12_2:
    return functools.partial(wrapper, jvp)
  return lu.transformation2(wrapper)(jvp)


def later_products() -> list[core.Primitive]:
  """Matrix products that the first base lacks."""
  from jax._src.lax import lax  # Not importable yet when `jaxprs` is.

  return [lax.dot_general_ext_p] if _SINCE_0_12_2 else []


def later_copies() -> list[core.Primitive]:
  """Asynchronous copies on a TPU, which the first base lacks."""
  from jax._src.lax import slicing

  if not _SINCE_0_12_2:
    return []
  return [slicing.dynamic_update_slice_async_start_p, slicing.dynamic_update_slice_async_done_p]


def has_more_quantiles() -> bool:
  """Whether stock has `truncnorm.ppf` and `isf`, whose types ours must then have."""
  return _SINCE_0_12_2


def partition_as_identity(primitive: core.Primitive) -> None:
  """Lets a primitive that returns its operand be lowered under `jax_partitioning`."""
  if _SINCE_0_12_2:
    core.noop_partition_primitives.add(primitive)
  else:
    mlir.shard_map_collective_rules[primitive] = lambda *_, **__: None
