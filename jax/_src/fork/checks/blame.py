"""Names the likeliest maker of a NaN that was seen, but by no exact check.

  jnp.sqrt(x * x - y * y)  # For x == y, negative if XLA fuses a product with the difference.

A check on each operation changes what XLA fuses, and so may cure the NaN that it looks for.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from jax._src import checkify, core, dtypes, lax, util
from jax._src.fork.base import structure
from jax._src.fork.checks import safe
from jax._src.lax import linalg

# Their domains have an edge, which an error in the last place can cross.
_EDGES = frozenset({
    lax.acos_p, lax.acosh_p, lax.acospi_p, lax.asin_p, lax.asinpi_p, lax.atanh_p,
    linalg.cholesky_p, lax.erf_inv_p, lax.igamma_p, lax.igammac_p, lax.log_p, lax.log1p_p,
    lax.log2_p, lax.log2p1_p, lax.pow_p, lax.regularized_incomplete_beta_p, lax.rsqrt_p,
    lax.sqrt_p})


class UnplacedNaNError(checkify.NaNError):
  def __str__(self) -> str:
    return (f"{super().__str__()} Or by one near it: the NaN depends on how the compiled code "
            "rounds, and was gone when each operation was checked.")


class _Suspect(NamedTuple):
  weight: int  # 2 with an edge, 1 for other arithmetic, and 0 if it only moves values.
  name: str
  traceback: Any


def for_nan_in(jaxpr: core.Jaxpr, atom: core.Atom | None) -> UnplacedNaNError:
  suspect = _suspects(jaxpr).get(atom) if isinstance(atom, core.Var) else None
  if suspect is None:
    return UnplacedNaNError(checkify.get_traceback(), "unknown")
  return UnplacedNaNError(suspect.traceback, suspect.name)


@util.weakref_lru_cache
def _suspects(jaxpr: core.Jaxpr) -> dict[core.Var, _Suspect]:
  """For each inexact variable, the nearest of the weightiest operations that lead to it."""
  found: dict[core.Var, _Suspect] = {}
  for eqn in jaxpr.eqns:
    primitive, caller = eqn.primitive, eqn.source_info.traceback
    bodies = structure.jaxprs_in(eqn.params)
    weight = 2 if primitive in _EDGES else int(not bodies and primitive not in safe.REASONS)
    inner = [each._replace(traceback=each.traceback + caller) if each.traceback and caller else each
             for body in bodies for each in _among(_suspects(body), body.outvars)]
    best = max([_Suspect(weight, primitive.name, caller), *inner, *_among(found, eqn.invars)],
               key=lambda each: each.weight)
    found.update((y, best) for y in eqn.outvars
                 if isinstance(y.aval, core.ShapedArray)
                 and dtypes.issubdtype(y.aval.dtype, np.inexact))
  return found


def _among(found: dict[core.Var, _Suspect], atoms: Any) -> list[_Suspect]:
  return [found[x] for x in atoms if isinstance(x, core.Var) and x in found]
