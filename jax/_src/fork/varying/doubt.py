"""Marks a gradient's sum over devices, where code that cannot see the types may not mean it.

  jaxpr = jax.make_jaxpr(jax.grad(lambda y: y * varying_k))(replicated)  # sums over devices
  jax.core.eval_jaxpr(jaxpr, jaxpr.consts, varying)                      # grad would not

Under a varying predicate every such sum goes, and the mark with it. A mark that is still there
when the program is lowered is an error, or a warning if stock may accept the program.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from jax._src import core, dtypes, source_info_util
from jax._src.fork.base import hooks, jaxprs, vma
from jax._src.interpreters import ad, batching, mlir

doubt_p = core.Primitive("doubtful_sum")


def mark(x: Any, axes: vma.Axes, line: str, refuse: bool) -> Any:
  aval = core.typeof(x) if core.valid_jaxtype(x) else None
  if not axes or not isinstance(aval, core.ShapedArray) or aval.dtype == dtypes.float0:
    return x
  return doubt_p.bind(x, axes=vma.ordered(axes), line=line, refuse=refuse)


def line_of(eqn: core.JaxprEqn) -> str:
  return eqn.params.get("line") or source_info_util.summarize(eqn.source_info)


def is_refused(*bodies: core.Jaxpr) -> bool:
  return any(eqn.primitive is doubt_p and eqn.params["refuse"]
             for body in bodies for eqn in jaxprs.equations(body))


@doubt_p.def_effectful_abstract_eval
def _abstract_eval(aval: core.ShapedArray, *, axes: tuple[Hashable, ...], **_: Any) -> Any:
  return aval, set(map(core.NamedAxisEffect, axes))


def _lower(_: Any, x: Any, *, axes: tuple[Hashable, ...], line: str, refuse: bool) -> list[Any]:
  message = (
      f"Inside shard_map, the derivative at {line} is taken in a value that is replicated over "
      f"{axes}, so it is summed over devices. It seems to be part of a solver that does not know "
      "of the other devices, and the sum would mix their problems. Apply "
      f"jax.lax.pcast(..., {axes}, to='varying') to the starting value. If the sum is meant, "
      "then write it with jax.lax.psum.")
  if refuse:
    raise TypeError(message)
  hooks.warn(message)
  return [x]

ad.deflinear2(doubt_p, lambda cotangent, _, **params: [doubt_p.bind(cotangent, **params)])
batching.defvectorized(doubt_p)
mlir.register_lowering(doubt_p, _lower)
