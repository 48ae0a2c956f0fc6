"""A function may test its argument and then write a NaN of its own.

  jnp.where(jnp.isnan(x).any(), nan, median)

If the test was of a NaN, the trail goes on through it. Otherwise the function was
called outside its domain. The same goes for an infinity.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import core, lax
from jax._src import numpy as jnp
from jax._src.fork.explain import operations, sources, with_numerics
from jax._src.fork.explain.graph import Kind
from jax._src.source_info_util import SourceInfo


def computes_nan(source: SourceInfo) -> bool:
  """Whether the operation is part of the inf - inf by which jax.scipy writes a NaN."""
  return any(with_numerics.writes_nan(code) for code, _ in sources.frames(source))


class Predicates:
  """Carries the marks of a loop's shadow through the tests that write `kind`, in one jaxpr."""

  def __init__(self, kind: Kind):
    self._kind = kind
    self._marks: dict[core.Var, Any] = {}  # For booleans that were decided by a marked NaN.
    self._constants: set[core.Var] = set()

  def visit(self, eqn: core.JaxprEqn, operands: Sequence[Any], dyed: Sequence[Any],
            results: Sequence[Any]) -> Any:
    """The elements that `eqn` set to NaN because a marked NaN failed a test, or else None."""
    primitive = eqn.primitive
    constant = [isinstance(a, core.Literal) or a in self._constants for a in eqn.invars]
    if all(constant):
      self._constants.update(eqn.outvars)
      return None
    marks = dyed if primitive in operations.COMPARISONS else [
        self._marks.get(a) if isinstance(a, core.Var) else None for a in eqn.invars]
    if not (present := [mark for mark in marks if mark is not None]):
      return None

    spread = lambda masks: jnp.broadcast_to(functools.reduce(jnp.logical_or, masks),
                                            np.shape(results[0]))
    if primitive in operations.COMPARISONS | operations.LOGIC:
      self._marks[eqn.outvars[0]] = spread(present)
    elif primitive in operations.RESHAPES:
      self._marks[eqn.outvars[0]] = primitive.bind(present[0], **eqn.params)
    elif primitive in operations.REDUCTIONS:
      self._marks[eqn.outvars[0]] = present[0].any(eqn.params["axes"])
    elif primitive is lax.select_n_p and marks[0] is not None and any(constant[1:]):
      if self._kind is Kind.NAN and computes_nan(eqn.source_info):
        return spread([marks[0] & operands[0]])
      written = spread([operands[0] == i for i, c in enumerate(constant[1:]) if c])
      return marks[0] & written & self._kind.holds(results[0], jnp)
    return None
