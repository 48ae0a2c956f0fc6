"""Finds a NaN that is made on the way, by running a jaxpr one primitive at a time.

`jax_debug_nans` would also stop at a NaN constant that is never selected.
"""

import jax
import numpy as np
from jax.extend.core import Literal


def without_leaks(f, *args):
  """Returns `f(*args)`, and fails if a primitive makes a new NaN or divides by zero."""
  jaxpr, shapes = jax.make_jaxpr(f, return_shape=True)(*args)
  return jax.tree.unflatten(jax.tree.structure(shapes), _run(jaxpr, args))


def _run(closed, args):
  jaxpr = getattr(closed, "jaxpr", closed)
  values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*getattr(closed, "consts", ()), *args]))
  read = lambda v: np.asarray(v.val, v.aval.dtype) if isinstance(v, Literal) else values[v]
  for eqn in jaxpr.eqns:
    values.update(zip(eqn.outvars, _apply(eqn, [read(v) for v in eqn.invars])))
  return [read(v) for v in jaxpr.outvars]


def _apply(eqn, args):
  name, params = eqn.primitive.name, eqn.params
  if name in ("jit", "custom_jvp_call"):
    return _run(params.get("jaxpr") or params["call_jaxpr"], args)
  if name == "while" and not params["cond_jaxpr"].out_avals[0].shape:
    n = params["cond_nconsts"]
    fixed, carry = args[:n + params["body_nconsts"]], args[n + params["body_nconsts"]:]
    for _ in range(30):
      if not _run(params["cond_jaxpr"], [*fixed[:n], *carry])[0]:
        return carry
      carry = _run(params["body_jaxpr"], [*fixed[n:], *carry])
    args = [*fixed, *carry]
  # Our scans and long loops are sums, so a NaN made inside one shows in its result.
  results = eqn.primitive.bind(*args, **params)
  results = list(map(np.asarray, results if eqn.primitive.multiple_results else [results]))
  assert name != "div" or args[1].all(), "division by zero"  # checkify would report it.
  has_nan = lambda arrays: any(np.isnan(a).any() for a in arrays)
  assert has_nan(args) or not has_nan(results), f"{name} made a NaN"
  return results
