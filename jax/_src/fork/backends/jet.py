"""Lets `jet` pass through a function that has a derivative rule, as our formulas do.

  jet(jax.scipy.stats.norm.logpdf, (2.,), ((1., 0.),))
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import api, core, lax
from jax._src.lax import special
from jax._src.typing import Array


def within_trace(process: Callable[..., Any]) -> Callable[..., Any]:
  """Stock runs the function with no trace current, so its first primitive fails."""
  @functools.wraps(process)
  def wrapped(trace: core.Trace, *args: Any, **kwargs: Any) -> Any:
    with core.set_current_trace(trace):
      return process(trace, *args, **kwargs)

  return wrapped


def _by_forward_mode(primitive: core.Primitive, primals: Sequence[Array],
                     series: Sequence[Sequence[Array]]) -> tuple[Array, list[Array]]:
  """Inside a jit, jet needs a rule even for a function of a constant parameter."""
  (x,), (terms,) = primals, series
  curve = lambda t: primitive.bind(lax.polynomial(t, [x, *terms]))
  zero, one = lax.full_like(x, 0), lax.full_like(x, 1)
  result = []
  for order in range(1, len(terms) + 1):
    curve = lambda t, f=curve, order=order: api.jvp(f, (t,), (one,))[1] / order  # type: ignore[misc]
    result.append(curve(zero))
  return primitive.bind(x), result


def with_rules(rules: dict[core.Primitive, Any]) -> dict[core.Primitive, Any]:
  return rules | {primitive: functools.partial(_by_forward_mode, primitive)
                  for primitive in (special.lgamma_p, special.bessel_i0e_p, lax.lax.atan_p)}
