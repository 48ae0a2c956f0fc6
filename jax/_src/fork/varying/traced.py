"""A loop body or a branch, traced once and replayed at other types."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import api_util, core, tree_util
from jax._src import flattree as ft
from jax._src.fork.base import vma
from jax._src.fork.base.vma import NO_AXES, Axes
from jax._src.fork.varying import retype, sums
from jax._src.interpreters import partial_eval as pe


@dataclasses.dataclass(frozen=True)
class Traced:
  fun: Callable[..., Any] | None  # None if `jaxpr` has been rewritten.
  debug: core.DebugInfo
  jaxpr: core.Jaxpr  # Its inputs are `consts`, then the arguments' leaves.
  consts: Sequence[Any]
  outputs: ft.FlatTree

  @property
  def const_axes(self) -> list[Axes]:
    return list(map(vma.of, self.consts))

  @property
  def output_axes(self) -> list[Axes]:
    return list(map(vma.of_type, self.jaxpr.out_avals))

  def at(self, inputs: Sequence[Axes], outputs: Sequence[Axes],
         local: Axes = NO_AXES, evaluate: Callable[..., list[Any]] = retype.evaluate,
         coupled: Axes = NO_AXES) -> Callable[..., Any]:
    """The function, for arguments with axes `inputs`, with results raised to `outputs`.

    Its collectives over `coupled` stay, and the program checks that all devices reach them.
    """
    if (self.fun and not (local or coupled)
        and [*self.const_axes, *inputs] == list(map(vma.of_type, self.jaxpr.in_avals))
        and all(want <= have for want, have in zip(outputs, self.output_axes))):
      return self.fun  # Stock will find its trace in the cache.

    def replay(*args: Any) -> Any:
      with sums.among_some(coupled):
        results = evaluate(self.jaxpr, [*self.consts, *tree_util.tree_leaves(args)], local)
      results[:len(outputs)] = map(vma.vary, results, outputs)
      return self.outputs.update(results).unflatten()

    api_util.save_wrapped_fun_debug_info(replay, self.debug._replace(result_paths=None))
    return replay


def trace(fun: Callable[..., Any], avals: ft.FlatTree, debug: core.DebugInfo) -> Traced:
  """`avals` and `debug` should be just what stock passes, so that it hits the cache."""
  closed, outputs = pe.trace_to_jaxpr(fun, avals, debug)
  jaxpr, consts = pe.separate_consts(closed)
  return Traced(fun, debug, jaxpr, consts, outputs)
