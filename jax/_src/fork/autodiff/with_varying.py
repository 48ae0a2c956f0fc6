"""What derivatives of loops and custom rules need from the types of shard_map."""

from jax._src.fork.varying.analysis import cotangent_sums, written_collectives
from jax._src.fork.varying.derivatives import cotangent
from jax._src.fork.varying.erasure import retag
from jax._src.fork.varying.retype import uniformly

__all__ = ["cotangent", "cotangent_sums", "retag", "uniformly", "written_collectives"]
