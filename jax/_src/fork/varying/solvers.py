"""Each device solves its own problem, even from a replicated start.

Solvers differentiate or transpose the function that they are given. With respect
to a replicated unknown that would sum over devices, and mix their problems:

  jax.scipy.optimize.minimize(lambda x: ((x - varying_c) ** 2).sum(), zeros, ...)

So the unknown is first promoted to the axes of the problem.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from jax._src import api_util, core, mesh, traceback_util, tree_util
from jax._src import flattree as ft
from jax._src.fork.base import vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.varying import erasure, fallback, retype, sums, traced


def _trace(f: Function, *args: Any) -> traced.Traced:
  # A new function each time, since `f` itself may not be fit for the tracing cache.
  return traced.trace(lambda *args: f(*args), ft.flatten((args, {})).map(core.typeof),
                      api_util.debug_info("shard_map", f, args, {}))


def _promote_unknown(name: str, x: Any, *maps: Function) -> Any:
  """Promotes `x` until none of `maps`, which take and return its like, varies more."""
  leaves, tree = tree_util.tree_flatten(x)
  everything = frozenset(mesh.get_abstract_mesh().manual_axes)
  for f in maps:
    while any(everything - vma.of(leaf) for leaf in leaves):
      axes = _trace(f, x).output_axes
      if (len(axes) != len(leaves) or all(a <= vma.of(leaf) for a, leaf in zip(axes, leaves))
          or not fallback.use_sound_type(name)):
        break
      with fallback.marking(name):
        promoted = list(map(vma.vary, leaves, axes))
      if list(map(vma.of, promoted)) == list(map(vma.of, leaves)):
        break  # Unreduced values cannot be cast.
      leaves, x = promoted, tree_util.tree_unflatten(tree, promoted)
  return x


def _like(x: Any, y: Any) -> Any:
  """Casts the leaves of `y` to the axes of those of `x`."""
  (leaves, tree), xs = tree_util.tree_flatten(y), tree_util.tree_leaves(x)
  if len(leaves) != len(xs):
    return y  # Stock has the error message.
  return tree_util.tree_unflatten(tree, list(map(vma.vary, leaves, map(vma.of, xs))))


def _per_device(solver: Function, f: Function, x: Any) -> Any:
  """`solver(f, x)`, where `f` was traced at the types of `x`.

  The solver may call `f` on a constant, and differentiate it there.
  """
  body = _trace(lambda x: solver(lambda y: f(_like(x, y)), x), x)
  local = vma.of_tree(x) - sums.written_collectives(body.jaxpr)
  return body.at(list(map(vma.of, tree_util.tree_leaves(x))), [], local)(x)


def promoting_custom_root(stock: Function) -> Function:
  @functools.wraps(stock)
  @traceback_util.api_boundary
  def custom_root(f: Function, initial_guess: Any, solve: Function, tangent_solve: Function,
                  has_aux: bool = False) -> Any:
    if not vma.automatic():
      return stock(f, initial_guess, solve, tangent_solve, has_aux)

    def typed_solve(f: Function, guess: Any) -> Any:
      found = _per_device(solve, f, guess)
      return (_like(guess, found[0]), *found[1:]) if has_aux else _like(guess, found)

    def typed_tangent_solve(g: Function, y: Any) -> Any:
      return _like(y, _per_device(tangent_solve, g, y))

    root = lambda guess: solve(f, guess)[0] if has_aux else solve(f, guess)
    guess = _promote_unknown("custom_root", initial_guess, f, root)
    return stock(lambda x: _like(x, f(x)), guess, typed_solve, typed_tangent_solve, has_aux)
  return custom_root


def promoting_linear_solve(stock: Function) -> Function:
  @functools.wraps(stock)
  @traceback_util.api_boundary
  def custom_linear_solve(matvec: Function, b: Any, solve: Function,
                          transpose_solve: Function | None = None, symmetric: bool = False,
                          has_aux: bool = False) -> Any:
    if vma.automatic():
      solution = lambda b: solve(matvec, b)[0] if has_aux else solve(matvec, b)
      b = _promote_unknown("custom_linear_solve", b, matvec, solution)
    return stock(matvec, b, solve, transpose_solve, symmetric, has_aux)
  return custom_linear_solve


def retyping_linear_solve(primitive: Any) -> Any:
  """Stock casts the operands to common axes after tracing. The jaxprs must follow."""
  stock_bind = primitive.bind

  def bind(*args: Any, const_lengths: Any, jaxprs: Any) -> Any:
    if vma.automatic():
      present = [jaxpr for jaxpr in jaxprs if jaxpr is not None]
      types = [vma.of_type(aval) for j in present for aval in (*j.in_avals, *j.out_avals)]
      axes = vma.of_tree(args) | vma.union(types)
      if coupled := axes & sums.written_collectives(*present):
        # Devices along these axes share one problem, so stock's casts are undone.
        expected = [aval for j, n in zip(jaxprs, const_lengths) if n for aval in j.in_avals[:n]]
        expected += jaxprs.matvec.in_avals[const_lengths.matvec:]
        args = tuple(erasure.retag(x, (vma.of(x) & coupled) - vma.of_type(aval), "share")
                     for x, aval in zip(args, expected, strict=True))
        axes -= coupled
      args = tuple(vma.vary(x, axes) for x in args)
      if any(axes - each for each in types):
        jaxprs = type(jaxprs)(*(j and retype.uniformly(j, axes) for j in jaxprs))
    return stock_bind(*args, const_lengths=const_lengths, jaxprs=jaxprs)

  primitive.bind = bind
  return primitive


def promoting_minimize(stock: Function) -> Function:
  @functools.wraps(stock)
  def minimize(fun: Function, x0: Any, args: tuple[Any, ...] = (), **kwargs: Any) -> Any:
    if vma.automatic() and isinstance(args, tuple):
      x0 = _promote_unknown("minimize", x0, lambda x: fun(x, *args))
    return stock(fun, x0, args, **kwargs)
  return minimize


@dataclasses.dataclass(frozen=True)
class _RetypedDynamics:
  """Compares by value, as the jit that takes it needs."""

  func: Function
  tree: Any
  avals: tuple[core.AbstractValue, ...]
  axes: vma.Axes

  def __call__(self, *args: Any) -> Any:
    avals = tree_util.tree_unflatten(self.tree, self.avals)
    return _like(args[0], retype.call(self.func, avals, *args, local=self.axes))


def promoting_odeint(stock: Function) -> Function:
  """The adjoint differentiates in the parameters and times too, so all are promoted."""
  @functools.wraps(stock)
  def _odeint_wrapper(func: Function, rtol: Any, atol: Any, mxstep: Any, hmax: Any, y0: Any,
                      ts: Any, *args: Any) -> Any:
    if vma.automatic():
      point = (y0, ts[0], *args)
      dynamics = _trace(func, *point)
      axes = vma.of_tree((y0, ts)) | vma.union(dynamics.output_axes)
      if coupled := axes & sums.written_collectives(dynamics.jaxpr):
        raise ValueError(
            f"odeint's state, or its adjoint, varies over {vma.ordered(coupled)}, so each "
            "device chooses its own steps, and would hang in the collective in func. Call "
            "odeint outside shard_map, with the shard_map inside func.")
      if axes and fallback.use_sound_type("odeint"):
        leaves, tree = tree_util.tree_flatten(point)
        func = _RetypedDynamics(func, tree, tuple(map(core.typeof, leaves)), axes)
        with fallback.marking("odeint"):
          y0, ts, args = vma.vary_tree((y0, ts, args), axes)
    return stock(func, rtol, atol, mxstep, hmax, y0, ts, *args)
  return _odeint_wrapper
