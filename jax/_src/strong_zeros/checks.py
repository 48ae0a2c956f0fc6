"""checkify reports a NaN that a twin lets through, but not the zero over zero that it mends."""

import functools

from jax._src import checkify
from jax._src.checkify_rules import nans
from jax._src.strong_zeros import rewrite, twins  # noqa: F401 (it defines them)

for _twin, _ in rewrite.twins.values():
  checkify.error_checks[_twin] = functools.partial(nans.opaque_rule, _twin)
