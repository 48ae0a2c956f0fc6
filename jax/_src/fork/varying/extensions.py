"""Types the primitives of other libraries, whose rules may know nothing of varying axes.

Such a primitive works on each device alone, so its results vary like its operands:

  any_p.def_abstract_eval(lambda x: ShapedArray((), bool))  # varies if x does

Its rules see the true types, so whatever JAX they call keeps them right. A primitive is left
alone if it names a mesh axis in its effects, makes a replicated type from varying ones, or has one
result like each operand, as an identity does.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from jax._src import ad_util, core, tree_util, util
from jax._src import flattree as ft
from jax._src.fork.base import structure, vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.base.vma import Axes
from jax._src.fork.varying import derivatives, erasure, fallback, sums
from jax._src.interpreters import ad
from jax._src.interpreters import partial_eval as pe


def bind(stock: Function, primitive: core.Primitive, args: Sequence[Any],
         params: dict[str, Any]) -> Any:
  if not (axes := vma.union(map(vma.of, args))) or "subfuns" in params:
    return stock(primitive, *args, **params)
  rule = _adopt(primitive)
  if not (_loses_axes(rule, args, params, axes) and fallback.use_sound_type(primitive.name)):
    return stock(primitive, *args, **params)
  axes -= _coupled(params)
  with fallback.marking(primitive.name):
    return stock(primitive, *(vma.vary(x, axes) for x in args), **params)


def _coupled(params: dict[str, Any]) -> Axes:
  """The axes along which devices share one problem, since its jaxprs hold collectives."""
  return sums.written_collectives(*structure.jaxprs_in(params))


def _adopt(primitive: core.Primitive) -> Function:
  """Wraps the rules that the primitive has by now, and returns its own abstract evaluation."""
  if not isinstance(primitive.abstract_eval, _AbstractEval):
    primitive.abstract_eval = _AbstractEval(  # type: ignore[method-assign]
        primitive.abstract_eval, primitive)
  for table, kind in (ad.primitive_jvps, _Jvp), (ad.primitive_transposes, _Transpose):
    if primitive in table and not isinstance(table[primitive], kind):
      table[primitive] = kind(table[primitive], primitive)
  return primitive.abstract_eval.rule


def _loses_axes(rule: Function, args: Sequence[Any], params: dict[str, Any], axes: Axes) -> bool:
  """Whether `rule` types a result as replicated over one of `axes` without meaning to."""
  try:
    avals = list(map(core.typeof, args))
    promoted, effects = _cached(rule, *(vma.vary_type(aval, axes) for aval in avals), **params)
    if vma.named_in(effects):
      return False
    if lacking := _lacking(promoted, axes):
      return any(aval.sharding.mesh.empty for aval in lacking)
    results = _cached(rule, *avals, **params)[0]
    hands_on_each = tree_util.tree_leaves(results) == avals
    return not hands_on_each and bool(_lacking(results, axes))
  except Exception:  # It refuses these types. If it refuses the real ones, binding will say so.
    return False


def _lacking(results: Any, axes: Axes) -> list[core.ShapedArray]:
  return [aval for aval in tree_util.tree_leaves(results)
          if isinstance(aval, core.ShapedArray) and axes - aval.mat.vur]


@util.multi_weakref_lru_cache
def _cached(rule: Function, /, *avals: Any, **params: Any) -> Any:
  """A rule may trace a whole solver to find its shapes."""
  return rule(*avals, **params)


def _is_active() -> bool:
  return vma.automatic() and not fallback.stock_types.value


@dataclasses.dataclass(frozen=True)
class _AbstractEval:
  """A type with no mesh was made from a shape and a dtype alone. It gets the operands' axes."""
  rule: Function
  primitive: core.Primitive

  def __call__(self, /, *avals: Any, **params: Any) -> Any:
    if not (_is_active() and (axes := vma.union(map(vma.of_type, avals)))):
      return self.rule(*avals, **params)
    results, effects = _cached(self.rule, *avals, **params)
    if vma.named_in(effects):
      return results, effects
    leaves, tree = tree_util.tree_flatten(results)
    bare = [isinstance(aval, core.ShapedArray) and aval.sharding.mesh.empty for aval in leaves]
    wanted = [axes] * len(leaves)
    if any(bare) and (coupled := _coupled(params)):
      # A shared result must stay replicated, or its cotangents would differ in a collective.
      wanted = [axes - coupled | exact & coupled for exact in self._traced_axes(avals, params)]
    leaves = [vma.vary_type(aval, each) if is_bare else aval
              for aval, each, is_bare in zip(leaves, wanted, bare, strict=True)]
    return tree_util.tree_unflatten(tree, leaves), effects

  def _traced_axes(self, avals: Sequence[Any], params: dict[str, Any]) -> list[Axes]:
    impl = functools.partial(self.primitive.impl, **params)
    debug = core.DebugInfo("abstract_eval", self.primitive.name, None, None)
    try:
      jaxpr, _ = pe.trace_to_jaxpr_nocache(impl, ft.flatten_args(*avals), debug)
    except Exception as error:
      raise TypeError(
          f"{self.primitive.name} holds a collective, and neither its abstract evaluation nor its "
          "implementation says which mesh axes its results vary over. Call it outside shard_map, "
          "with the shard_map inside the function that it is given.") from error
    return list(map(vma.of_type, jaxpr.out_avals))


@dataclasses.dataclass(frozen=True)
class _Jvp:
  """Casts each tangent to the axes of its primal."""
  rule: Function
  primitive: core.Primitive

  def __call__(self, /, *args: Any, **params: Any) -> Any:
    primals, tangents = self.rule(*args, **params)
    if not _is_active():
      return primals, tangents
    if not self.primitive.multiple_results:
      return primals, derivatives.tangent(tangents, vma.of(primals))
    return primals, [derivatives.tangent(t, vma.of(x)) for x, t in zip(primals, tangents)]


@dataclasses.dataclass(frozen=True)
class _Transpose:
  """Gives each cotangent the type of its operand, unless the rule has collectives of its own."""
  rule: Function
  primitive: core.Primitive

  def __call__(self, cotangent: Any, /, *args: Any, **params: Any) -> Any:
    run = lambda: self.rule(cotangent, *args, **params)
    with vma.needless_casts(cotangent) as cast:
      cts = run()
    if not (_is_active() and isinstance(cts, (list, tuple))):
      return cts
    if axes := vma.union(cast.values()):
      types = [x.aval if ad.is_undefined_primal(x) else core.typeof(x) for x in args]
      # A rule that casts its cotangent was written for a replicated result, as of an all-reduce.
      if _lacking(_cached(_adopt(self.primitive), *types, **params)[0], axes):
        cotangent = tree_util.tree_map(lambda ct: sums.summed(ct, cast[id(ct)]), cotangent)
        cts = run()
    avals = [x.aval if ad.is_undefined_primal(x) else None for x in args]
    # Between replicated values along a coupled axis, every device has found the same total.
    shared = _coupled(params) - vma.of_tree(cotangent)
    cts = [erasure.retag(ct, shared & vma.of(ct) - vma.of_type(aval), "share") if aval else ct
           for ct, aval in zip(cts, avals)]
    differing = vma.union(vma.of(ct) ^ vma.of_type(aval) for ct, aval in zip(cts, avals)
                          if aval and derivatives.is_array(ct))
    if differing and differing & (_coupled(params) | sums.written_by(run)):
      return cts  # Another sum or cast could count twice. Stock has the error message.
    return [ad_util.Zero(aval) if aval and isinstance(ct, ad_util.Zero)
            else derivatives.cotangent(ct, aval) for ct, aval in zip(cts, avals)]
