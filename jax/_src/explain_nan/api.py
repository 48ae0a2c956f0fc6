"""Pickles of release 0.12.1+fork.1 name this module."""

from jax._src.fork.explain.api import explain_nan

__all__ = ["explain_nan"]
