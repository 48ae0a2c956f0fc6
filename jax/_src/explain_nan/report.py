"""Pickles of release 0.12.1+fork.1 name this module."""

from jax._src.fork.explain.report import Event, Line, Report

__all__ = ["Event", "Line", "Report"]
