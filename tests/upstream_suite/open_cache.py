"""A pytest plugin that opens JAX's compilation cache, since upstream fails the test that does."""

import sys


def pytest_collection_finish() -> None:
  if cache := sys.modules.get("jax._src.compilation_cache"):
    cache._initialize_cache()
