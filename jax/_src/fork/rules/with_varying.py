"""In shard_map, a reducer is traced on its initial values, and its operands may vary more."""

from jax._src.fork.varying.retype import evaluate

__all__ = ["evaluate"]
