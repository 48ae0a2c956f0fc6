"""Keeps the operands of one `device_put` apart when JAX splits off a linear function.

`cg` puts `b` and its first guess on the device together. The guess then seems to depend on `b`:

  jax.linear_transpose(lambda b: cg(a, b)[0], b)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jax._src import dispatch, util
from jax._src.interpreters import partial_eval as pe


def _partial_eval(trace: pe.JaxprTrace, *tracers: Any, **params: Sequence[Any]) -> list[Any]:
  unknown = [not t.pval.is_known() for t in tracers]

  def put(side: int) -> Any:
    part = lambda xs: tuple(util.partition_list(unknown, xs)[side])
    return part(tracers) and trace.default_process_primitive(
        dispatch.device_put_p, part(tracers), {key: part(xs) for key, xs in params.items()})

  return util.merge_lists(unknown, put(0), put(1))


pe.custom_partial_eval_rules[dispatch.device_put_p] = _partial_eval
