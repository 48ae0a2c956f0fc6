"""Index checks see the windows of a scatter as its derivative does."""

from jax._src.fork.rules.extremal_scatter import scatter_window

__all__ = ["scatter_window"]
