"""A line search for the strong Wolfe conditions, whose step, value and gradient are of one point.

  minimize(lambda x: 1e11 * ((x[0] - 1) ** 2 + 3 * (x[1] + 2) ** 2), jnp.zeros(2), method="BFGS")

These are algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization, and they try the
same steps as stock where stock succeeds. But a bracket may run backwards, a step may be tiny or
far longer than the first guess, and a step that gives NaN counts as too long.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jax._src import api, dtypes, lax, tree_util
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function
from jax._src.numpy.util import promote_dtypes_inexact
from jax._src.scipy.optimize import line_search as stock
from jax._src.typing import Array

_MOST_NARROWINGS = 100  # Halving a unit step so often gives 1e-30.


class _Point(NamedTuple):
  step: Array
  value: Array
  slope: Array  # Along the line.
  gradient: Array


class _Bracket(NamedTuple):
  """`low` is the lowest point that decreases enough, and it slopes down towards `high`."""
  low: _Point
  high: _Point
  found: Array  # `low` meets both conditions.
  trials: Any
  noise: Array  # The most that the values of two ends have disagreed with their slopes.


class _Line(NamedTuple):
  position: Callable[[Array], Array]
  evaluate: Callable[[Array], _Point]
  origin: _Point
  c1: float
  c2: float

  def is_too_high(self, point: _Point) -> Array:
    enough = self.origin.value + self.c1 * point.step * self.origin.slope
    return (point.value > enough) | jnp.isnan(point.value) | jnp.isnan(point.slope)

  def is_flat(self, point: _Point) -> Array:
    return abs(point.slope) <= -self.c2 * self.origin.slope


def _select(which: Array, yes: Any, no: Any) -> Any:
  return tree_util.tree_map(functools.partial(jnp.where, which), yes, no)


def _disagreement(low: _Point, high: _Point) -> Array:
  """If both ends slope down towards `high`, it should be the lower, and is not."""
  descent = (low.step - high.step) * high.slope
  excess = high.value - low.value + descent.astype(low.value.dtype)
  return jnp.where((descent > 0) & jnp.isfinite(excess), excess, 0)


def _widen(line: _Line, first_step: Array, maxiter: int) -> tuple[_Bracket, Array]:
  """Doubles the step. Also returns whether that enclosed a minimum.

  Only steps of 1 or more count towards `maxiter`, since the first may be a guess far too short.
  """
  def double(state: tuple[_Bracket, Array, Any]) -> tuple[_Bracket, Array, Any]:
    last, trials = state[0].low, state[0].trials
    point = line.evaluate(jnp.where(trials == 0, first_step, 2 * last.step))
    rose = line.is_too_high(point) | ((trials > 0) & (point.value >= last.value))
    found = ~rose & line.is_flat(point)
    low, high = _select(rose, (last, point), (point, last))
    return (_Bracket(low, high, found, trials + 1, _disagreement(low, high)),
            ~found & (rose | (point.slope >= 0)),
            jnp.where(point.step >= 1, state[2] + 1, state[2]))

  no = jnp.zeros((), bool)
  empty = _Bracket(line.origin, line.origin, no, 0, jnp.zeros_like(line.origin.value))
  return lax.while_loop(lambda state: ~state[0].found & ~state[1] & (state[2] < maxiter),
                        double, (empty, no, 0))[:2]


def _step_between(bracket: _Bracket, dropped: tuple[Array, Array]) -> Array:
  """The minimum of a cubic, or else of a parabola, if it is well inside. Otherwise the middle."""
  low, high = bracket.low, bracket.high
  left, right = jnp.minimum(low.step, high.step), jnp.maximum(low.step, high.step)

  def is_inside(step: Array, margin: float) -> Array:
    return (step > left + margin * (right - left)) & (step < right - margin * (right - left))

  known = (low.step, low.value, low.slope, high.step, high.value)
  cubic, parabola = stock._cubicmin(*known, *dropped), stock._quadmin(*known)
  step = jnp.where(is_inside(parabola, .1), parabola, (left + right) / 2)
  return jnp.where((bracket.trials > 0) & is_inside(cubic, .2), cubic, step).astype(left.dtype)


def _has_room(line: _Line, bracket: _Bracket) -> Array:
  """Whether a point between the ends could be told from them."""
  low, high, origin = bracket.low, bracket.high, line.origin
  info = dtypes.finfo(low.step.dtype)
  width = abs(high.step - low.step)
  # A wide bracket is searched even so, since rounding may favour some point.
  level = ((width * -origin.slope <= float(info.eps) * abs(origin.value))
           & (width <= (1e-10 if info.bits == 64 else 1e-5)))
  return ((width > float(info.eps) * jnp.maximum(low.step, high.step)) & ~level
          & (line.position(low.step) != line.position(high.step)).any())


def _narrow(line: _Line, bracket: _Bracket, enclosed: Array) -> _Bracket:
  def goes_on(state: tuple[_Bracket, Any]) -> Array:
    bracket = state[0]
    return (enclosed & (line.origin.slope < 0) & ~jnp.isnan(line.origin.value) & ~bracket.found
            & (bracket.trials < _MOST_NARROWINGS) & _has_room(line, bracket))

  def cut(state: tuple[_Bracket, Any]) -> tuple[_Bracket, Any]:
    low, high, _, trials, noise = state[0]
    point = line.evaluate(_step_between(*state))
    rose = line.is_too_high(point) | (point.value >= low.value)
    turned = jnp.where(high.step > low.step, point.slope >= 0, point.slope <= 0)
    dropped = _select(rose | turned, high, low)
    low, high = _select(rose, (low, point), (point, _select(turned, low, high)))
    noise = jnp.maximum(noise, _disagreement(low, high))
    return (_Bracket(low, high, ~rose & line.is_flat(point), trials + 1, noise),
            (dropped.step, dropped.value))

  low, high = bracket.low, bracket.high
  middle = ((low.step + high.step) / 2, (low.value + high.value) / 2)
  return lax.while_loop(goes_on, cut, (bracket._replace(trials=0), middle))[0]


def _last_resort(line: _Line, bracket: _Bracket, failed: Array) -> tuple[_Point, Array]:
  """Where to stop if narrowing failed, and how many evaluations that took.

  Near a minimum the values drown in rounding before the slopes do. There the full quasi-Newton step
  still gains digits, and a tiny step would spoil the estimate of the Hessian.
  """
  low, origin = bracket.low, line.origin
  rounding = float(dtypes.finfo(origin.value.dtype).eps) * abs(origin.value)
  noise = 4 * jnp.maximum(bracket.noise, rounding)
  drowned = failed & (origin.value - low.value <= noise)

  def full_step(state: tuple[_Point, Array]) -> tuple[_Point, Array]:
    point = line.evaluate(jnp.ones_like(origin.step))
    better = (point.value <= origin.value + noise) & (abs(point.slope) < -origin.slope)
    return _select(better, point, origin), state[1] + 1

  # Under vmap a cond would evaluate the function in every search.
  return lax.while_loop(lambda state: drowned & (state[1] == 0), full_step,
                        (low, jnp.zeros_like(bracket.trials)))


def line_search(f: Function, xk: Any, pk: Any, old_fval: Any = None, old_old_fval: Any = None,
                gfk: Any = None, c1: float = 1e-4, c2: float = .9, maxiter: int = 20) -> Any:
  """Searches from `xk` along `pk`. The arguments and results are those of upstream's function."""
  xk, pk = promote_dtypes_inexact(xk, pk)
  is_given = old_fval is not None and gfk is not None
  value, gradient = map(jnp.asarray, (old_fval, gfk) if is_given else api.value_and_grad(f)(xk))
  value, = promote_dtypes_inexact(value)
  real = dtypes.finfo(pk.dtype).dtype

  def position(step: Array) -> Array:
    return xk + step.astype(pk.dtype) * pk

  def point(step: Array, its_value: Array, its_gradient: Array) -> _Point:
    return _Point(step, its_value.astype(value.dtype),
                  stock._dot(its_gradient, pk).real.astype(real),
                  its_gradient.astype(gradient.dtype))

  origin = point(jnp.zeros((), real), value, gradient)
  line = _Line(position, lambda step: point(step, *api.value_and_grad(f)(position(step))),
               origin, c1, c2)

  first_step = jnp.ones((), real)
  if old_old_fval is not None:
    # It would repeat the last decrease, which rounding may have made 0.
    guess = (2.02 * (value - old_old_fval) / origin.slope).astype(real)
    is_usable = (guess >= float(dtypes.finfo(real).tiny)) & (guess < 1)
    first_step = jnp.where(is_usable, guess, first_step)

  wide, enclosed = _widen(line, first_step, maxiter)
  narrow = _narrow(line, wide, enclosed)
  end, extra = _last_resort(line, narrow, enclosed & ~narrow.found)
  end = _select(narrow.found | enclosed, end, origin)
  evaluations = wide.trials + narrow.trials + extra + int(not is_given)
  return stock._LineSearchResults(
      failed=~narrow.found, nit=wide.trials, nfev=evaluations, ngev=evaluations, k=wide.trials + 1,
      a_k=end.step, f_k=end.value, g_k=end.gradient,
      status=jnp.where(narrow.found, 0, jnp.where(enclosed, 1, 3)))
