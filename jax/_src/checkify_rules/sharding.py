"""Inside `shard_map`, an error that enters a branch or loop varies over all axes.

Any device may fail alone in there, and the error's type must be the same on entry
and on exit, and in every branch:

  checkify.checkify(jax.shard_map(lambda xs: lax.map(checked_step, xs), ...))
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Set
from typing import Any

from jax._src import mesh, traceback_util
from jax._src.varying import casts, fallback

traceback_util.register_exclusion(__file__)


def varying_placeholders(stock: Callable[..., Any]) -> Callable[..., Any]:
  @functools.wraps(stock)
  def _add_placeholder_effects(self: Any, effects: Set[Any]) -> Any:
    error = stock(self, effects)
    if effects and casts.automatic() and fallback.use_sound_type("checkify"):
      return casts.vary_tree(error, frozenset(mesh.get_abstract_mesh().manual_axes))
    return error
  return _add_placeholder_effects
