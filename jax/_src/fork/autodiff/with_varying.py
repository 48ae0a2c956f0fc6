"""What derivatives of loops and custom rules need from the types of shard_map."""

from jax._src.fork.varying.derivatives import cotangent
from jax._src.fork.varying.erasure import retag
from jax._src.fork.varying.retype import uniformly
from jax._src.fork.varying.sums import cotangent_sums, written_collectives

__all__ = ["cotangent", "cotangent_sums", "retag", "uniformly", "written_collectives"]
