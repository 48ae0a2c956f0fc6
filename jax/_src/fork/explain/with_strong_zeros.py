"""Under strong_zeros, a product is followed and reported as the ordinary one."""

from jax._src import core
from jax._src.fork.strong_zeros import rewrite

_ORIGINALS = {twin: original for original, (twin, _) in rewrite.twins.items()}


def ordinary(primitive: core.Primitive) -> core.Primitive:
  return _ORIGINALS.get(primitive, primitive)
