"""Formulas that distributions and special functions share.

A kernel takes float32 or float64 arrays of one dtype, strictly inside its domain.
Its callers handle the edges.
"""
