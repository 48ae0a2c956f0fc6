"""The cast by which shard_map hides a varying axis. On one device it does nothing."""

from jax._src.fork.varying.erasure import retag_p

__all__ = ["retag_p"]
