"""What checkify binds, when it is called inside a kernel."""

from jax._src.fork.checks.arrays import any_lane_p

__all__ = ["any_lane_p"]
