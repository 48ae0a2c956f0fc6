"""Refuses a replayed gradient whose sum over devices may no longer be meant.

  jaxpr = jax.make_jaxpr(jax.grad(lambda y: y * varying_k))(replicated)  # sums over devices
  jax.core.eval_jaxpr(jaxpr, jaxpr.consts, varying)                      # grad would not

The jaxpr does not say which value the gradient was taken in. Under a varying predicate that
does not matter, since every such sum goes, and this mark with it. A mark that is still there
at the end is an error.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NoReturn

from jax._src import core, dtypes
from jax._src.fork.base import jaxprs, vma
from jax._src.interpreters import ad, batching, mlir

doubt_p = core.Primitive("doubtful_sum")


def mark(x: Any, axes: vma.Axes, line: str) -> Any:
  aval = core.typeof(x)
  if not axes or not isinstance(aval, core.ShapedArray) or aval.dtype == dtypes.float0:
    return x
  return doubt_p.bind(x, axes=vma.ordered(axes), line=line)


def is_in(*bodies: core.Jaxpr) -> bool:
  return any(eqn.primitive is doubt_p for body in bodies for eqn in jaxprs.equations(body))


@doubt_p.def_effectful_abstract_eval
def _abstract_eval(aval: core.ShapedArray, *, axes: tuple[Hashable, ...], line: str) -> Any:
  return aval, set(map(core.NamedAxisEffect, axes))


def _refuse(*_: Any, axes: tuple[Hashable, ...], line: str) -> NoReturn:
  raise TypeError(
      f"Inside shard_map, the gradient at {line} was traced in a value that is replicated over "
      f"{axes}, so it is summed over devices. Its jaxpr is now evaluated on values that vary "
      "more, as a library's loop does with its carry, and the sum may be wrong for them. Apply "
      f"jax.lax.pcast(..., {axes}, to='varying') to the initial values that come to vary.")

ad.deflinear2(doubt_p, lambda cotangent, _, **params: [doubt_p.bind(cotangent, **params)])
batching.defvectorized(doubt_p)
mlir.register_lowering(doubt_p, _refuse)
