"""The distributions of `jax.scipy.stats`."""
