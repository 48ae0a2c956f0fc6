"""Wrappers of `jax.scipy.special`. Each keeps upstream's signature and docstring.

This package is imported while `jax._src.scipy.special` is half defined.
"""
