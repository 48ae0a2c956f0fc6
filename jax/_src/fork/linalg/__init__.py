"""Derivatives in linear algebra."""
