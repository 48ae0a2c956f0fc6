"""A trial step of `odeint` that gives NaN is tried again, shorter. A time out of reach gives NaN.

  odeint(lambda y, t: -jnp.sqrt(y), 1., jnp.array([0., 1.9]), rtol=1e-4, atol=1e-4)

Stock stops at such a step, and extrapolates its last polynomial to all later times. The steps are
stock's up to there.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from jax._src import config, custom_derivatives, dtypes, lax, tree_util
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function
from jax._src.typing import Array
from jax.experimental import ode

# For each output time. At the domain's edge, steps too short to change the state still succeed.
_MOST_RETRIES = 1000
_GLOBAL_ERROR = 100  # What many steps may add up to, in tolerances of one.


class _Progress(NamedTuple):
  """The last step that was accepted."""
  start: Array
  t: Array
  y: Array
  slope: Array
  polynomial: Array
  longest_step: Array


class _Search(NamedTuple):
  at: _Progress
  dt: Array
  stuck: Array  # No step can succeed.
  trials: Any = 0
  retries: Any = 0


def _like(x: Array, like: Array) -> Array:
  return lax.lax._convert_element_type(x, like.dtype, dtypes.is_weakly_typed(like))


def _try_step(f: Function, rtol: Any, atol: Any, hmax: Any, target: Array,
              search: _Search) -> _Search:
  at, dt = search.at, search.dt
  y, slope, error, stages = ode.runge_kutta_step(f, at.y, at.slope, at.t, dt)
  # XLA may otherwise compute it once for each use, and accept only a part of the step.
  ratio = lax.lax.optimization_barrier(ode.mean_error_ratio(error, rtol, atol, at.y, y))
  ahead = _Progress(at.t, at.t + dt, y, slope, ode.interp_fit_dopri(at.y, y, stages, dt),
                    jnp.maximum(at.longest_step, dt))

  outside = jnp.isnan(ratio)
  usual = jnp.clip(ode.optimal_step_size(dt, ratio), 0., hmax)
  # The domain often ends at the last output time, so a step across one first stops there.
  remaining = _like(target - at.t, dt)
  shorter = jnp.where(dt > remaining, remaining, dt / 5)
  stuck = outside & ((at.t + shorter == at.t) | (search.retries >= _MOST_RETRIES))
  return _Search(tree_util.tree_map(functools.partial(jnp.where, ratio <= 1), ahead, at),
                 jnp.where(outside, _like(shorter, usual), usual), stuck, search.trials + 1,
                 jnp.where(outside, search.retries + 1, search.retries))


def _value_at(target: Array, search: _Search, rtol: Any, atol: Any) -> Array:
  at = search.at
  not_begun = (at.t == target) & (at.start == target)
  short = not_begun | ((at.t < target) & (search.stuck | (search.retries > 0)))
  share = jnp.where(short, 1, (target - at.start) / (at.t - at.start))
  y = jnp.polyval(at.polynomial, share.astype(at.polynomial.dtype))
  # A solution that meets the edge of its domain at the target may, by its error, do so just before.
  gap = jnp.where(short, target - at.t, 0)
  rest = gap.astype(at.slope.dtype) * at.slope
  lost = ((gap > _like(at.longest_step, gap) / 10)
          | (ode.mean_error_ratio(rest, rtol, atol, at.y, at.y) > _GLOBAL_ERROR))
  # 0 / 0 only if it is lost, since jax_debug_nans would stop at a constant NaN.
  nan_if_lost = 0 / jnp.logical_not(lost).astype(y.dtype)
  return jnp.where(short, _like(at.y + rest, y) + nan_if_lost, y)


def _integrate(func: Function, rtol: Any, atol: Any, mxstep: Any, hmax: Any, y0: Array, ts: Array,
               *args: Any) -> Array:
  def f(y: Array, t: Array) -> Array:
    return func(y, t, *args)

  def advance(search: _Search, target: Array) -> tuple[_Search, Array]:
    search = lax.while_loop(
        lambda s: (s.at.t < target) & (s.trials < mxstep) & (s.dt > 0) & ~s.stuck,
        functools.partial(_try_step, f, rtol, atol, hmax, target), search)
    return search._replace(trials=0, retries=0), _value_at(target, search, rtol, atol)

  slope = f(y0, ts[0])
  dt = ode.initial_step_size(f, ts[0], y0, 4, rtol, atol, slope)
  # That estimate takes a trial step too.
  dt = jnp.clip(jnp.where(jnp.isnan(dt), _like(ts[-1] - ts[0], dt) / 1000, dt), 0., hmax)
  start = _Progress(ts[0], ts[0], y0, slope, jnp.array(5 * [y0]), lax.full_like(dt, 0))
  hopeless = ~(jnp.isfinite(y0).all() & jnp.isfinite(slope).all())
  _, ys = lax.scan(advance, _Search(start, dt, hopeless), ts[1:])
  return jnp.concatenate([y0[None], ys])


def _backward(*arguments: Any) -> Any:
  """Starts from the last time that was reached, so later NaNs matter only if they are used."""
  *options, (ys, ts, args), cotangent = arguments
  lost = jnp.isnan(ys).any(1, keepdims=True)
  rows = lax.iota(np.int32, len(ts))
  rows = jnp.minimum(rows, jnp.where(lost[:, 0], 0, rows).max())

  def poison(_: Any, x: Array) -> Array:
    return x + (0 / jnp.logical_not(lost & (x != 0)).astype(x.dtype))

  # As a solve, the test for 0 is hidden from forward mode, which transposes this function.
  cotangent = lax.custom_linear_solve(lambda x: x, cotangent, poison, symmetric=True)
  return ode._odeint_rev(*options, (ys[rows], ts[rows], args), cotangent)


def retrying_steps(stock: Any) -> Any:
  @functools.wraps(_integrate, assigned=())
  def _odeint(*args: Any) -> Array:
    with config.default_matmul_precision("highest"):
      return _integrate(*args)

  solver = custom_derivatives.custom_vjp(_odeint, nondiff_argnums=(0, 1, 2, 3, 4))
  solver.defvjp(ode._odeint_fwd, _backward)
  return solver
