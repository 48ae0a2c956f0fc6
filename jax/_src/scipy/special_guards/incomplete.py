"""Pickles of release 0.12.1+fork.1 name this module."""

from jax.scipy.special import betaincinv, log_betainc, log_gammainc, log_gammaincc

__all__ = ["betaincinv", "log_betainc", "log_gammainc", "log_gammaincc"]
