"""Forward mode for `odeint`, whose backward rule solves an ODE and so cannot be transposed.

The tangent solves the sensitivity equation beside the state, under the same error control.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax._src import api, dtypes, lax, tree_util
from jax._src import numpy as jnp
from jax._src.fork.autodiff import both_rules
from jax._src.fork.base.hooks import Function


def _is_float0(x: Any) -> bool:
  return x.dtype == dtypes.float0


def with_forward_rule(stock: Function) -> Function:
  @functools.wraps(stock)
  def _odeint_rev(*args: Any) -> Any:
    if not both_rules.transposing.value:
      return stock(*args)
    *static, (ys, ts, parameters), cotangent = args
    return both_rules.declaring_transpose(
        functools.partial(stock, *static), functools.partial(_sensitivity, *static),
        (ys, ts, parameters), (ys[0], ts, *parameters), cotangent)
  return _odeint_rev


def _sensitivity(func: Function, rtol: Any, atol: Any, mxstep: Any, hmax: Any, saved: Any,
                 tangents: Any) -> Any:
  from jax.experimental import ode

  ys, ts, parameters = saved
  # The tolerance is partly absolute, so the tangents are solved for at a size of about 1.
  floats = [t for t in tree_util.tree_leaves(tangents) if not _is_float0(t)]
  size = lax.stop_gradient(functools.reduce(
      jnp.maximum, [abs(t).max(initial=0).astype(ts.dtype) for t in floats]))
  size = jnp.where(size > 0, size, 1)
  y0_dot, ts_dot, *parameters_dot = tree_util.tree_map(
      lambda t: None if _is_float0(t) else t / size.astype(t.dtype), tangents)

  def dynamics(state: Any, t: Any, parameters: Any, parameters_dot: Any) -> Any:
    parameters_dot = tree_util.tree_map(
        lambda x, dot: np.zeros(np.shape(x), dtypes.float0) if dot is None else dot,
        parameters, parameters_dot)
    return api.jvp(lambda y, parameters: func(y, t, *parameters), (state[0], parameters),
                   (state[1], parameters_dot))

  slopes = api.vmap(lambda y, t: func(y, t, *parameters))(ys, ts)
  moves = (slopes * ts_dot[:, None].astype(slopes.dtype)).astype(ys.dtype)
  _, ys_dot = ode.odeint(dynamics, (ys[0], y0_dot - moves[0]), ts, tuple(parameters),
                         tuple(parameters_dot), rtol=rtol, atol=atol, mxstep=mxstep, hmax=hmax)
  return (ys_dot + moves) * size.astype(ys.dtype)


def ignoring_integers(stock: Function) -> Function:
  """The adjoint's state has a place for each argument, whose slope is a float0 if it is an int."""
  @functools.wraps(stock)
  def ravel_first_arg(f: Function, unravel: Function) -> Function:
    def numeric(x: Any) -> Any:
      return np.zeros(x.shape, bool) if getattr(x, "dtype", None) == dtypes.float0 else x
    return stock(lambda *args: tree_util.tree_map(numeric, f(*args)), unravel)
  return ravel_first_arg
