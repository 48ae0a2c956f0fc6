"""A tree with real and complex leaves is a vector over the reals, and is solved for as one.

  cg(lambda x: x, (jnp.ones(2), 1j * jnp.ones(2)))

Stock multiplies each leaf by a complex coefficient, which a real leaf cannot hold.
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import api, lax, tree_util
from jax._src import numpy as jnp
from jax._src.fork.base.hooks import Function


def _complex_leaves(tree: Any) -> list[bool]:
  return [jnp.iscomplexobj(leaf) for leaf in tree_util.tree_leaves(tree)]


def _fits(x: Any, b: Any) -> bool:
  """Whether `x` is a tree like `b`, and real wherever that is."""
  structures = set(map(tree_util.tree_structure, (x, b)))
  return (len(structures) == 1
          and all(ours <= theirs for ours, theirs in zip(_complex_leaves(x), _complex_leaves(b))))


def _split(x: Any, b: Any) -> Any:
  return tree_util.tree_map(
      lambda like, x: (jnp.real(x), jnp.imag(x)) if jnp.iscomplexobj(like) else x, b, x)


def _join(x: Any, b: Any) -> Any:
  return tree_util.tree_map(lambda like, x: lax.complex(*x) if jnp.iscomplexobj(like) else x, b, x)


def over_the_reals(stock: Function) -> Function:
  @functools.wraps(stock)
  def solve(A: Any, b: Any, x0: Any = None, *, M: Any = None, **options: Any) -> Any:
    def is_real_linear(f: Any) -> bool:
      return callable(f) and _fits(api.eval_shape(lambda x: f(x), b), b)

    def on_parts(f: Function) -> Function:
      return lambda x: _split(f(_join(x, b)), b)

    if not (len(set(_complex_leaves(b))) == 2 and (x0 is None or _fits(x0, b))
            and is_real_linear(A) and (M is None or is_real_linear(M))):
      return stock(A, b, x0, M=M, **options)
    x, info = stock(on_parts(A), _split(b, b), None if x0 is None else _split(x0, b),
                    M=None if M is None else on_parts(M), **options)
    return _join(x, b), info
  return solve
