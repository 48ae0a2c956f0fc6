"""Taylor-mode rules for the twins: those of the originals, with every term tracked."""

from __future__ import annotations

import functools
from typing import Any

from jax._src import core, tree_util
from jax._src.fork.strong_zeros import rewrite, tracking
from jax.experimental import jet


def _rule(original: core.Primitive, primals: Any, series: Any, **params: Any) -> Any:
  with tracking.tracking() as trace:
    return jet.jet_rules[original](*tree_util.tree_map(trace.adopt, (primals, series)), **params)

for _original, (_twin, _) in rewrite.twins.items():
  if _original in jet.jet_rules:
    jet.jet_rules[_twin] = functools.partial(_rule, _original)
