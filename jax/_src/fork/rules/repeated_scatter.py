"""Derivatives of scatters that multiply, or apply a function, where indices may repeat.

  jax.grad(lambda x: jax.ops.segment_prod(x, ids, 2).sum())
  jax.grad(lambda x: x.at[ids].apply(jnp.sin).sum())

The slope in one factor is the product of the others. It is found without dividing, so it holds
to any order at zeros, and where the whole product underflows.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import ad_util, api, core, dtypes
from jax._src.fork.rules import sharding
from jax._src.fork.rules.extremal_scatter import gather_of, scatter_window
from jax._src.interpreters import ad
from jax._src.lax import lax, utils
from jax._src.typing import Array

Rule = Callable[..., Any]


def _read(x: Array, indices: Array, shape: core.Shape, dims: Any, mode: Any, fill: Any) -> Array:
  """What each element of updates of this `shape` meets in `x`, or `fill` if it is dropped."""
  from jax._src.lax import slicing  # It imports this module.

  clips = mode == slicing.GatherScatterMode.CLIP
  return slicing.gather(x, indices, gather_of(dims), scatter_window(dims, x.ndim, shape),
                        mode="clip" if clips else "fill", fill_value=fill)


def _add(x: Array, indices: Array, updates: Array, params: dict[str, Any]) -> Array:
  from jax._src.lax import slicing

  options = ("indices_are_sorted", "unique_indices", "mode", "out_sharding")
  return slicing.scatter_add(x, indices, updates, params["dimension_numbers"],
                             **{name: params[name] for name in options})


def _product_of_earlier(places: Array, factors: Array) -> Array:
  """For each row of `factors`, the product of the earlier rows in its run of equal `places`."""
  from jax._src.lax.control_flow import loops
  from jax._src.numpy.util import _where

  def join(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    return right[0], _where(left[0] == right[0], left[1], 1) * right[1]

  places = places[:, None]
  shifted = _where(places[:-1] == places[1:], factors[:-1], 1)
  shifted = lax.concatenate([lax._ones(factors[:1]), shifted], 0)
  return loops.associative_scan(join, (places, shifted))[1]


def _product_of_others(places: Array, factors: Array) -> Array:
  """For each row of `factors`, the product of the other rows that have its place."""
  rows = lax.iota(utils.int_dtype_for_dim(len(places), signed=True), len(places))
  places, order = lax.sort_key_val(places, rows)
  factors = factors.at[order].get(unique_indices=True)
  others = (_product_of_earlier(places, factors)
            * _product_of_earlier(places[::-1], factors[::-1])[::-1])
  return lax._zeros(others).at[order].set(others, unique_indices=True)


@api.jit(static_argnames=("dims", "mode"))
def _slopes(operand: Array, indices: Array, updates: Array, *, dims: Any, mode: Any) -> Array:
  """For each update, the slope of the element that it multiplies."""
  from jax._src.numpy.util import _where

  # Along an axis that no index moves, all windows lie alike. So one sort serves the whole axis.
  collapsed = {*dims.inserted_window_dims, *dims.operand_batching_dims}
  window_axes = [axis for axis in range(operand.ndim) if axis not in collapsed]
  alike = {axis: of_updates for axis, of_updates in zip(window_axes, dims.update_window_dims)
           if axis not in dims.scatter_dims_to_operand_dims}
  grid = [1 if axis in alike else n for axis, n in enumerate(operand.shape)]
  size = math.prod(grid)
  numbers = lax.iota(utils.int_dtype_for_dim(size, signed=True), size).reshape(grid)
  shape = [1 if axis in alike.values() else n for axis, n in enumerate(updates.shape)]
  places = _read(numbers, indices, shape, dims, mode, -1)

  order = sorted(range(updates.ndim), key=lambda axis: axis in alike.values())
  factors = _where(places < 0, 1, updates).transpose(order)
  others = _product_of_others(places.ravel(), factors.reshape(places.size, -1))
  others = lax.transpose(others.reshape(factors.shape), np.argsort(order))
  return others * _read(operand, indices, updates.shape, dims, mode, 0)


def with_repeated_factors(stock: Rule) -> Rule:
  def rule(tangent: Array, operand: Array, indices: Array, updates: Array, **params: Any) -> Array:
    if params["unique_indices"]:
      return stock(tangent, operand, indices, updates, **params)
    if np.size(operand) and np.size(updates):
      slopes = functools.partial(_slopes, dims=params["dimension_numbers"], mode=params["mode"])
      tangent = lax.mul(tangent, sharding.inferred(slopes, operand, indices, updates,
                                                   like=core.typeof(updates)))
    return _add(ad_util.zeros_like_jaxval(operand), indices, tangent, params)

  return rule


def _slope_of_repeats(f: Callable[[Array], Array], x: Array, direction: complex, counts: Array,
                      most: Any) -> Array:
  """The slope of the elementwise `f`, applied `counts` times."""
  from jax._src.lax.control_flow import loops

  def step(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
    # An element that is done starts again, so that it stays in the domain of f.
    going = i < counts
    y, slope = api.jvp(f, (lax.select(going, carry[0], x),), (carry[1],))
    return y, lax.select(going, slope, carry[1])

  return loops.fori_loop(0, most, step, (x, lax.full_like(x, direction)))[1]


def _applied_tangent(operand: Array, indices: Array, unused: Array, tangent: Array,
                     **params: Any) -> Array:
  params["out_sharding"] = None
  read = functools.partial(_read, indices=indices, shape=unused.shape, mode=params["mode"],
                           dims=params["dimension_numbers"], fill=0)
  hits = _add(lax._zeros(operand, dtype=np.int32), indices, lax._ones(unused, dtype=np.int32),
              params)
  x, counts, moved = read(operand), read(hits), read(tangent)
  # A dropped update takes a value that f does meet.
  x = lax.select(counts > 0, x, lax.broadcast(x.ravel()[counts.argmax()], x.shape))

  scalar = core.jaxpr_as_fun(params["update_jaxpr"].with_consts(params["update_consts"]))
  f = lambda x: api.vmap(scalar)(x.ravel(), unused.ravel())[0].reshape(x.shape)
  most = 1 if params["unique_indices"] else counts.max()
  share = lax.convert_element_type(lax.max(counts, np.int32(1)), x.dtype)
  slope = lambda direction: _slope_of_repeats(f, x, direction, counts, most) / share
  if dtypes.issubdtype(x.dtype, np.complexfloating):  # f need not be holomorphic.
    moved = moved.real.astype(x.dtype) * slope(1) + moved.imag.astype(x.dtype) * slope(1j)
  else:
    moved = moved * slope(1)
  return _add(lax.select(hits > 0, lax._zeros(tangent), tangent), indices, moved, params)


def with_applied_function(stock: Rule) -> Rule:
  def rule(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    from jax._src.lax import slicing

    if params["update_jaxpr"] is None:
      return stock(primals, tangents, **params)
    out = slicing.scatter_p.bind(*primals, **params)
    if isinstance(tangents[0], ad.Zero) or not out.size:
      return out, ad_util.p2tz(out)
    if not np.size(primals[2]):
      return out, tangents[0]
    whole = [sharding.laid_out(lax.asarray(x), [None] * np.ndim(x))
             for x in (*primals, tangents[0])]
    return out, sharding.laid_out(_applied_tangent(*whole, **params), sharding.partitions_of(out))

  return rule
