"""What checkify needs from the types of shard_map."""

from jax._src.fork.varying.branches import raised_to_predicate
from jax._src.fork.varying.doubt import doubt_p
from jax._src.fork.varying.erasure import retag_p

__all__ = ["doubt_p", "raised_to_predicate", "retag_p"]
