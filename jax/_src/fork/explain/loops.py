"""Finds the step at which an element of a loop's carry went wrong, without a tape.

The first step whose carry holds a NaN will not do, since that NaN may be dropped later.
So the loop runs again, compiled, beside a shadow of its carry that marks which NaNs
descend from a chosen few. Only one step is ever opened, and only one carry is kept.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import api, core, lax, util
from jax._src import numpy as jnp
from jax._src.fork.base import jaxprs, structure
from jax._src.fork.base.structure import Loop
from jax._src.fork.explain import dependence, graph, notes, replayable, written_nans
from jax._src.fork.explain.dependence import Masks
from jax._src.fork.explain.graph import Element, Index, Kind, Node, Value

_ENDLESS = np.iinfo(np.int32).max


def _with_one_step(loop: Loop) -> Loop:
  """The loop with a body that is a whole step: under vmap, a finished lane keeps its carry."""
  if loop.test is None:
    return loop
  body, test = loop.jaxprs

  def step(*operands: Any) -> list[Any]:
    test_consts, consts, carry, _ = loop.split(operands)
    new = core.jaxpr_as_fun(body)(*consts, *carry)
    if not test.out_avals[0].shape:
      return new
    active, = core.jaxpr_as_fun(test)(*test_consts, *carry)
    return [lax.select(lax.broadcast_in_dim(active, np.shape(x), range(active.ndim)), x, old)
            for x, old in zip(new, carry)]

  avals = [*test.in_avals[:loop.counts[0]], *body.in_avals]
  return dataclasses.replace(loop, jaxprs=(replayable.trace(step, avals), test))


def _split(loop: Loop, operands: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
  """Such a body takes all the constants, then the carry and the xs."""
  test_consts, consts, carry, xs = loop.split(operands)
  return test_consts + consts, carry, xs


def _row(loop: Loop, step: Any) -> Any:
  """Which of the xs a step takes."""
  return loop.length - 1 - step if loop.reverse else step


def _slices(loop: Loop, xs: Sequence[Any], step: Any) -> list[Any]:
  return [lax.dynamic_index_in_dim(x, _row(loop, step), keepdims=False) for x in xs]


def _goes_on(loop: Loop, consts: Sequence[Any], carry: Sequence[Any]) -> Any:
  if loop.test is None:
    return True
  return jnp.any(core.jaxpr_as_fun(loop.test)(*consts[:loop.counts[0]], *carry)[0])


def _filled(masks: Masks, values: Sequence[Any]) -> Masks:
  return [np.zeros(np.shape(x), bool) if mask is None else mask for mask, x in zip(masks, values)]


def _shadowed(jaxpr: core.Jaxpr, args: Sequence[Any], marks: Masks,
              kind: Kind) -> tuple[list[Any], Masks]:
  """The results of a replayable jaxpr, and which elements got their `kind` from marked ones."""
  predicates = written_nans.Predicates()

  def step(eqn: core.JaxprEqn, pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    operands, dyed = map(list, util.unzip2(pairs))
    dyed = [mask if graph.is_inexact(atom.aval) else None for mask, atom in zip(dyed, eqn.invars)]
    with eqn.ctx.manager:
      outs, marked = _shadowed_equation(eqn, operands, dyed, kind)
      if kind is Kind.NAN and (chosen := predicates.visit(eqn, operands, dyed, outs)) is not None:
        marked = [chosen if marked[0] is None else chosen | marked[0]]
    return list(zip(outs, marked))

  results, reached = util.unzip2(
      jaxprs.evaluate(jaxpr, list(zip(args, marks)), step, lift=lambda x: (x, None)))
  return list(results), _filled(list(reached), results)


def _shadowed_equation(eqn: core.JaxprEqn, operands: list[Any], dyed: Masks,
                       kind: Kind) -> tuple[list[Any], Masks]:
  bind = functools.partial(jaxprs.bind, eqn.primitive, eqn.params)
  if all(mask is None for mask in dyed) or not any(graph.is_inexact(v.aval) for v in eqn.outvars):
    return bind(*operands), [None] * len(eqn.outvars)
  match structure.of(eqn.primitive, eqn.params):
    case structure.Branches(branches):
      return lax.switch(operands[0], [functools.partial(_shadowed, b, operands[1:], dyed[1:], kind)
                                      for b in branches])
    case Loop() as loop:
      return _shadowed_loop(_with_one_step(loop), operands, dyed, kind)
  operands = [jnp.asarray(x) if graph.is_inexact(atom.aval) else x
              for x, atom in zip(operands, eqn.invars)]
  results = bind(*operands)
  reached = dependence.reach(eqn.primitive, eqn.params, bind, operands, dyed, results, jnp)
  return results, [mask & kind.holds(y, jnp) for mask, y in zip(reached, results)]


def _shadowed_loop(loop: Loop, operands: list[Any], dyed: Masks,
                   kind: Kind) -> tuple[list[Any], Masks]:
  (consts, carry, xs), (in_consts, in_carry, in_xs) = _split(loop, operands), _split(loop, dyed)
  n, start = len(carry), (carry, _filled(in_carry, carry))

  def step(state: Any, x: Any) -> Any:
    out, marks = _shadowed(loop.body, consts + state[0] + x[0], in_consts + state[1] + x[1], kind)
    return (out[:n], marks[:n]), (out[n:], marks[n:])

  if loop.test is not None:
    return lax.while_loop(lambda state: _goes_on(loop, consts, state[0]),
                          lambda state: step(state, ([], []))[0], start)
  last, ys = lax.scan(step, start, (xs, in_xs), length=loop.length, reverse=loop.reverse)
  return last[0] + ys[0], last[1] + ys[1]


def _advance(loop: Loop, kind: Kind, consts: list[Any], xs: list[Any], carry: list[Any],
             start: Any, stop: Any, stop_at_kind: Any) -> tuple[Any, list[Any]]:
  def goes_on(state: Any) -> Any:
    found = functools.reduce(jnp.logical_or, (kind.holds(x, jnp).any() for x in state[1]), False)
    return (state[0] < stop) & _goes_on(loop, consts, state[1]) & ~(stop_at_kind & found)

  def step(state: Any) -> Any:
    out = core.jaxpr_as_fun(loop.body)(*consts, *state[1], *_slices(loop, xs, state[0]))
    return state[0] + 1, out[:len(carry)]

  return lax.while_loop(goes_on, step, (start, carry))


def _descend(loop: Loop, kind: Kind, consts: list[Any], xs: list[Any], carry: list[Any],
             marks: Masks, start: Any, stop: Any) -> Masks:
  def step(i: Any, state: Any) -> Any:
    out, marks = _shadowed(loop.body, [*consts, *state[0], *_slices(loop, xs, i)],
                           [None] * len(consts) + state[1] + [None] * len(xs), kind)
    return out[:len(carry)], marks[:len(carry)]

  return lax.fori_loop(start, stop, step, (carry, marks))[1]


class Steps:
  """The steps of one scan or while loop. They are counted in the order in which they run."""

  def __init__(self, node: Node, loop: Loop):
    self._node, self._loop = node, _with_one_step(loop)
    self._consts, self._initial, self._xs = _split(self._loop, node.inputs)
    self._fixed = [v.array for v in self._consts], [v.array for v in self._xs]
    self._advance = api.jit(functools.partial(_advance, self._loop), static_argnums=0)
    self._descend = api.jit(functools.partial(_descend, self._loop), static_argnums=0)

  def enter(self, position: int, at: Index, kind: Kind | None) -> Element | None:
    """Where an element of a result comes from, or None if a carry has no `kind` to follow."""
    loop = self._loop
    if position >= len(self._initial):
      return Element(self._open(_row(loop, at[0]), kind)[position], at[1:])
    steps = loop.length if loop.test is None else self._run(kind, _ENDLESS)[0]
    return self._source(steps, position, at, kind)

  def _run(self, kind: Kind | None, stop: int, since: tuple[int, list[Any]] | None = None,
           stop_at_kind: bool = False) -> tuple[int, list[Any]]:
    """The step that was reached, and the carry that enters it."""
    start, carry = since or (0, [v.array for v in self._initial])
    if start == stop:
      return start, carry
    step, carry = self._advance(kind or Kind.NAN, *self._fixed, carry, np.int32(start),
                                np.int32(stop), stop_at_kind)
    return int(step), carry

  def _open(self, step: int, kind: Kind | None) -> list[Value]:
    node, row = self._node, _row(self._loop, step)
    carry = [Value(x, link=functools.partial(self._source, step, i), depth=node.depth)
             for i, x in enumerate(self._run(kind, step)[1])]
    xs = [Value(v.host[row], link=functools.partial(_in_row, v, row), depth=v.depth)
          for v in self._xs]
    name = "scan" if self._loop.test is None else "while_loop"
    return graph.build(self._loop.body, [*self._consts, *carry, *xs],
                       node.inside(notes.Iteration(name, row)), node.constant)

  def _source(self, step: int, position: int, at: Index, kind: Kind | None) -> Element | None:
    """The earliest element that an element of the carry entering `step` has its `kind` from."""
    if step > 0:
      if kind is None:
        return None
      step, position, at = self._earliest(step, position, at, kind)
    return Element(self._open(step - 1, kind)[position] if step else self._initial[position], at)

  def _earliest(self, stop: int, position: int, at: Index, kind: Kind) -> tuple[int, int, Index]:
    def reaches(state: tuple[int, list[Any]], marks: Masks) -> bool:
      start, carry = state
      last = self._descend(kind, *self._fixed, carry, _filled(marks, carry), np.int32(start),
                           np.int32(stop))
      return bool(np.asarray(last[position])[at])

    suspects = lambda state: [kind.holds(Value(x).host) for x in state[1]]
    found = self._run(kind, stop, stop_at_kind=True)
    if found[0] < stop and not reaches(found, suspects(found)):
      # Whatever reaches the element passes through every later carry, so bisection is sound.
      before, found = found, (stop, [])
      while found[0] - before[0] > 1:
        middle = self._run(kind, (before[0] + found[0]) // 2, since=before)
        if middle[0] == before[0]:  # This compilation of the loop ends earlier.
          break
        before, found = (before, middle) if reaches(middle, suspects(middle)) else (middle, found)
    if found[0] < stop and (
        source := dependence.search(suspects(found), functools.partial(reaches, found))):
      return found[0], *source
    return stop, position, at


def _in_row(xs: Value, row: int, at: Index, kind: Kind | None) -> Element:
  return Element(xs, (row, *at))
