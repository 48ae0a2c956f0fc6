"""The Taylor series of a function's results, by nested forward mode.

If y(t) = f(x(t)), then k y_k is the derivative of y_(k-1) along x'(t), whose coefficients are
x_1, 2 x_2, 3 x_3 and so on. Each order nests one more `jvp`, so the cost is exponential in the
order, unless f is linear piece by piece.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import ad_util, api, core, dtypes, lax, util
from jax._src.interpreters import ad
from jax._src.typing import Array


class Series(NamedTuple):
  primal: Any
  terms: list[Array] | None  # The coefficients of t, t ** 2 and so on, or None for a constant.


def is_inexact(aval: Any) -> bool:
  return isinstance(aval, core.ShapedArray) and dtypes.issubdtype(aval.dtype, np.inexact)


def filled(x: Series, order: int) -> Series:
  """With terms of the type of its primal, which Taylor rules do not all keep."""
  aval = core.typeof(x.primal)

  def fit(term: Array) -> Array:
    if core.typematch(core.typeof(term), aval):
      return term
    return ad_util.zeros_like_aval(aval) + lax.convert_element_type(term, aval.dtype)

  return Series(x.primal, [ad_util.zeros_like_aval(aval)] * order if x.terms is None
                else list(map(fit, x.terms)))


def is_moving_integer(x: Series) -> bool:
  """Whether the caller of `jet` gave it a series. Rules give an integer only integer terms."""
  return (not is_inexact(core.typeof(x.primal))
          and any(is_inexact(core.typeof(term)) for term in x.terms or ()))


def differentiable(x: Series) -> Series:
  """As in forward mode, an integer is a constant."""
  if is_moving_integer(x):
    raise TypeError(
        f"jet cannot differentiate this operation in a value of type {core.typeof(x.primal)}. Pass "
        "a float as the primal, or close over the value if it is a constant.")
  return x if is_inexact(core.typeof(x.primal)) else Series(x.primal, None)


def by_forward_mode(f: Callable[..., Sequence[Any]], args: Sequence[Series], order: int, *,
                    repeatable: bool = False) -> list[Series]:
  """The series of the results of `f`, which is called only once unless it is `repeatable`."""
  args = list(map(differentiable, args))
  moves = [x.terms is not None for x in args]
  constants, moving = util.partition_list(moves, args)
  if not moving:
    return [Series(y, None) for y in f(*(x.primal for x in args))]
  # Row k has the coefficient of t ** k in each operand that moves.
  rows = [list(row) for row in zip(*([x.primal, *(filled(x, order).terms or ())] for x in moving))]
  inexact: list[bool] = []

  def split(xs: list[Array]) -> tuple[list[Array], list[Any]]:
    out = f(*util.merge_lists(moves, [x.primal for x in constants], xs))
    inexact[:] = [is_inexact(core.typeof(y)) for y in out]
    exact, smooth = util.partition_list(inexact, out)
    return smooth, exact

  if repeatable and order > 2 and _is_piecewise_linear(split, rows[0]):
    values, exact = split(rows[0])
    out = [values, *(api.jvp(split, (rows[0],), (row,), has_aux=True)[1] for row in rows[1:])]
  else:
    out, exact = _nested(split, rows)
  return util.merge_lists(inexact, [Series(y, None) for y in exact],
                          [Series(y, terms) for y, *terms in zip(*out)])


def _nested(f: Callable[..., Any], rows: list[list[Array]]) -> tuple[list[list[Array]], Any]:
  """As many rows for the results of `f` as are given for its operands, and its auxiliary value."""
  if len(rows) == 1:
    out, aux = f(rows[0])
    return [out], aux
  velocity = [row if k == 1 else [k * x for x in row] for k, row in enumerate(rows[1:], 1)]
  lower, slopes, aux = api.jvp(lambda rows: _nested(f, rows), (rows[:-1],), (velocity,),
                               has_aux=True)
  return [*lower, [y / len(lower) for y in slopes[-1]]], aux


def _is_piecewise_linear(f: Callable[..., Any], xs: list[Array]) -> bool:
  """Whether forward mode finds that the slopes of `f` do not move, as for a sort or a scatter."""
  slopes = api.make_jaxpr(lambda xs, ts: api.jvp(f, (xs,), (ts,), has_aux=True)[1])(xs, xs)
  if not all(isinstance(effect, core.NamedAxisEffect) for effect in slopes.effects):
    return False
  return not any(ad.jvp_jaxpr(slopes, [True] * len(xs) + [False] * len(xs), instantiate=False)[1])
