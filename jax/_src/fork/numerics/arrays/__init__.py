"""Wrappers of functions of whole arrays. `jax.numpy` imports them, so they import it late."""
