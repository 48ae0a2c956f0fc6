"""The calls into upstream that differ between the bases. No other module asks for the version."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jax import version
from jax._src import core
from jax._src import linear_util as lu

_SINCE_0_12_2 = version.__version_info__ >= (0, 12, 2)


def dead_variables(jaxpr: core.Jaxpr) -> Sequence[Iterable[core.Var]]:
  """For each equation, the variables that nothing after it needs."""
  if _SINCE_0_12_2:
    return core.dead_vars(jaxpr)  # type: ignore[attr-defined, unused-ignore]
  last_used = core.last_used(jaxpr)  # type: ignore[attr-defined, unused-ignore]
  return [{x for x in eqn.invars if isinstance(x, core.Var) and last_used[x] is eqn}
          for eqn in jaxpr.eqns]


def around_jvp(wrapper: Callable[..., Any], jvp: Any) -> Any:
  """`partial(wrapper, jvp)`, in the form in which `linearize_from_jvp` takes its rule."""
  if _SINCE_0_12_2:
    return functools.partial(wrapper, jvp)
  return lu.transformation2(wrapper)(jvp)
