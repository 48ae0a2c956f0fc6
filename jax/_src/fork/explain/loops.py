"""Finds the step at which an element of a loop's carry went wrong, without a tape.

The first step whose carry holds a NaN will not do, since that NaN may be dropped later.
So the loop runs again, compiled, beside a shadow of its carry that marks which NaNs
descend from a chosen few. Only one step is ever opened, and only one carry is kept.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jax._src import api, core, lax, util
from jax._src import numpy as jnp
from jax._src.fork.base import jaxprs, structure
from jax._src.fork.base.structure import Loop
from jax._src.fork.explain import dependence, graph, notes, operations, replayable, written_nans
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


def _any(flags: Iterable[Any]) -> Any:
  return functools.reduce(jnp.logical_or, flags, np.False_)


def _filled(masks: Masks, values: Sequence[Any]) -> Masks:
  return [np.zeros(np.shape(x), bool) if mask is None else mask for mask, x in zip(masks, values)]


def _shadowed(jaxpr: core.Jaxpr, args: Sequence[Any], marks: Masks,
              kind: Kind) -> tuple[list[Any], Masks]:
  """The results of a replayable jaxpr, and which elements got their `kind` from marked ones."""
  predicates = written_nans.Predicates(kind)

  def step(eqn: core.JaxprEqn, pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    operands, dyed = map(list, util.unzip2(pairs))
    dyed = [mask if graph.is_inexact(atom.aval) else None for mask, atom in zip(dyed, eqn.invars)]
    with eqn.ctx.manager:
      outs, marked = _shadowed_equation(eqn, operands, dyed, kind)
      chosen = None if kind is Kind.ZERO else predicates.visit(eqn, operands, dyed, outs)
      if chosen is not None:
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

  def reached(holds: Callable[[Any], Any], dyed: Masks) -> Masks:
    masks = dependence.reach(eqn.primitive, eqn.params, bind, operands, dyed, results, jnp)
    return [mask & holds(y) for mask, y in zip(masks, results)]

  if kind is not Kind.INFINITY or eqn.primitive not in operations.EXTREMES:
    return results, reached(lambda y: kind.holds(y, jnp), dyed)
  signs = [reached(holds, [mask if mask is None else mask & holds(x)
                           for mask, x in zip(dyed, operands)])
           for holds in (lambda x: kind.holds(x, jnp) & (x > 0),
                         lambda x: kind.holds(x, jnp) & (x < 0))]
  return results, list(map(jnp.logical_or, *signs))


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


def _take_step(loop: Loop, consts: list[Any], xs: list[Any], carry: list[Any],
               step: Any) -> list[Any]:
  return core.jaxpr_as_fun(loop.body)(*consts, *carry, *_slices(loop, xs, step))


def _advance(loop: Loop, consts: list[Any], xs: list[Any], carry: list[Any], start: Any, stop: Any,
             stop_at: Any) -> tuple[Any, list[Any]]:
  """`stop_at` has a flag for each kind, so that one compilation serves them all."""
  def goes_on(state: Any) -> Any:
    found = _any(functools.reduce(jnp.logical_or, (stop_at[i] & kind.holds(x, jnp)
                                                   for i, kind in enumerate(Kind))).any()
                 for x in state[1] if graph.is_inexact(x))
    return (state[0] < stop) & _goes_on(loop, consts, state[1]) & ~found

  def step(state: Any) -> Any:
    return state[0] + 1, _take_step(loop, consts, xs, state[1], state[0])[:len(carry)]

  return lax.while_loop(goes_on, step, (start, carry))


def _last_change(loop: Loop, position: int, consts: list[Any], xs: list[Any], carry: list[Any],
                 at: Any, stop: Any) -> Any:
  """The last step before `stop` that changed an element of the carry, or -1."""
  def step(i: Any, state: Any) -> Any:
    new = _take_step(loop, consts, xs, state[0], i)[:len(carry)]
    return new, jnp.where(new[position][at] != state[0][position][at], i, state[1])

  return lax.fori_loop(np.int32(0), stop, step, (carry, np.int32(-1)))[1]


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
    self._advance = api.jit(functools.partial(_advance, self._loop))
    self._take_step = api.jit(functools.partial(_take_step, self._loop))
    self._last_change = api.jit(functools.partial(_last_change, self._loop), static_argnums=0)
    self._opened: dict[int, list[Value]] = {}
    self._descend = api.jit(functools.partial(_descend, self._loop), static_argnums=0)

  def enter(self, position: int, at: Index, kind: Kind | None) -> Element:
    """Where an element of a result comes from. With no `kind` to follow, that may be a `Carry`."""
    loop = self._loop
    if position >= len(self._initial):
      return Element(self._open(_row(loop, at[0]))[position], at[1:])
    return self._source(self._length, position, at, kind)

  @functools.cached_property
  def _length(self) -> int:
    return self._loop.length if self._loop.test is None else self._run(_ENDLESS)[0]

  def step_that_raises(self) -> list[Value]:
    """The outputs of the first step in which a callback raises."""
    good, stride, has_raised = self._run(0), 1, False
    while stride:
      stop = good[0] + stride
      try:
        reached = api.block_until_ready(self._run(min(stop, self._loop.length or stop), good))
      except (ValueError, RuntimeError):
        has_raised = True
      else:
        if reached[0] < stop:
          return []
        good = reached
      stride = stride // 2 if has_raised else 2 * stride
    return self._open(good[0])

  def _run(self, stop: int, since: tuple[int, list[Any]] | None = None,
           stop_at: Kind | None = None) -> tuple[int, list[Any]]:
    """The step that was reached, and the carry that enters it."""
    start, carry = since or (0, [v.array for v in self._initial])
    if start == stop:
      return start, carry
    step, carry = self._advance(*self._fixed, carry, np.int32(start), np.int32(stop),
                                np.array([stop_at is kind for kind in Kind]))
    return int(step), carry

  def _carry(self, step: int) -> list[Value]:
    return [Value(x, link=functools.partial(self._source, step, i), depth=self._node.depth)
            for i, x in enumerate(self._run(step)[1])]

  def _open(self, step: int) -> list[Value]:
    if step not in self._opened:
      self._opened[step] = self._build(step)
    return self._opened[step]

  def _build(self, step: int) -> list[Value]:
    node, row, carry = self._node, _row(self._loop, step), self._carry(step)
    xs = [Value(v.host[row], link=functools.partial(_in_row, v, row), depth=v.depth)
          for v in self._xs]
    name = "scan" if self._loop.test is None else "while_loop"
    return graph.build(self._loop.body, [*self._consts, *carry, *xs],
                       node.inside(notes.Iteration(name, row, History(self, step))), node.constant)

  def _source(self, step: int, position: int, at: Index, kind: Kind | None) -> Element:
    """The earliest element that an element of the carry entering `step` has its `kind` from."""
    if step > 0:
      if kind is None:
        return Element(Carry(self, step, position), at)
      step, position, at = self._earliest(step, position, at, kind)
    return Element(self._open(step - 1)[position] if step else self._initial[position], at)

  def _earliest(self, stop: int, position: int, at: Index, kind: Kind) -> tuple[int, int, Index]:
    def reaches(state: tuple[int, list[Any]], marks: Masks) -> bool:
      start, carry = state
      last = self._descend(kind, *self._fixed, carry, _filled(marks, carry), np.int32(start),
                           np.int32(stop))
      return bool(np.asarray(last[position])[at])

    suspects = lambda state: [kind.holds(Value(x).host) for x in state[1]]
    found = self._run(stop, stop_at=kind)
    if found[0] < stop and not reaches(found, suspects(found)):
      # Whatever reaches the element passes through every later carry, so bisection is sound.
      before, found = found, (stop, [])
      while found[0] - before[0] > 1:
        middle = self._run((before[0] + found[0]) // 2, since=before)
        if middle[0] == before[0]:  # This compilation of the loop ends earlier.
          break
        before, found = (before, middle) if reaches(middle, suspects(middle)) else (middle, found)
    if found[0] < stop and (
        source := dependence.search(suspects(found), functools.partial(reaches, found))):
      return found[0], *source
    return stop, position, at


class Carry(Value):
  """An array of the carry that enters a step. A walk that follows no kind ends here."""

  def __init__(self, steps: Steps, step: int, position: int):
    super().__init__(position=position)
    self.steps, self.step, self.is_unrecorded = steps, step, True

  @functools.cached_property
  def array(self) -> Any:
    return self.steps._run(self.step)[1][self.position]

  def in_previous_step(self, at: Index) -> Element:
    return Element(self.steps._open(self.step - 1)[self.position], at)

  def as_last_changed(self, at: Index) -> Element:
    steps = self.steps
    step = int(steps._last_change(self.position, *steps._fixed, steps._run(0)[1], at,
                                  np.int32(self.step)))
    return Element((steps._initial if step < 0 else steps._open(step))[self.position], at)

  def ending_test(self, at: Index) -> Element | None:
    """If this is a result of a while loop, the predicate that ended it."""
    steps, test = self.steps, self.steps._loop.test
    if test is None or self.step != steps._length:
      return None
    inputs = [*steps._consts[:steps._loop.counts[0]], *steps._carry(self.step)]
    predicate, = graph.build(test, inputs, steps._node.inside(), steps._node.constant)
    return Element(predicate, at[:predicate.host.ndim])


class History:
  """A loop up to one of its steps."""

  def __init__(self, steps: Steps, step: int):
    self._steps, self.step = steps, step

  def carries(self, steps: Sequence[int]) -> Iterator[list[Any]]:
    """The carries that enter `steps`, which ascend."""
    state = None
    for step in steps:
      state = self._steps._run(step, since=state)
      yield state[1]

  def outputs(self, carry: list[Any]) -> list[Any]:
    """What the step gives for this carry."""
    return self._steps._take_step(*self._steps._fixed, carry, np.int32(self.step))

  def label(self, step: int) -> int:
    return _row(self._steps._loop, step)

  def argument(self, position: int) -> str | None:
    return self._steps._initial[position].argument


def _in_row(xs: Value, row: int, at: Index, kind: Kind | None) -> Element:
  return Element(xs, (row, *at))
