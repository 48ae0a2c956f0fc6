"""The distributions of `jax.scipy.stats`. build/facades.py writes their public functions."""
