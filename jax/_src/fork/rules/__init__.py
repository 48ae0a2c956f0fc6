"""Corrected transformation rules of single primitives."""
