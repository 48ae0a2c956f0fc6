"""Pickles of release 0.12.1+fork.1 name this module."""

from jax._src.fork.checks.strict import CastError, InfError, IntegerOverflowError

__all__ = ["CastError", "InfError", "IntegerOverflowError"]
